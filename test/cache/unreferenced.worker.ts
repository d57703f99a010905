// Closes while a wake-up is being published, on a client that does not keep the process alive.
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { LeaseCache, Locks, memoryStore } from '../../src/index.ts';

const store = memoryStore();
const publish = store.bus.publish.bind(store.bus);
store.bus.publish = (...args) => sleep(100, undefined, { ref: false }).then(() => publish(...args));
// The in-process store does no I/O, so by the next turn a waiter has asked for its wake-up.
const marked = () => setImmediate();

if (process.argv[2] === 'locks') {
  const [holder, waiter] = [new Locks({ store }), new Locks({ store })];
  const lease = await holder.acquire('k');
  const abort = new AbortController();
  waiter.acquire('k', { signal: abort.signal }).catch(() => {});
  await marked();
  await lease.release();
  await holder.close();
  abort.abort();
} else {
  const [holder, waiter] = [1, 2].map(() => new LeaseCache({ store, ttlMs: 60_000, pollMs: 10 }));
  const loading = holder.get('k', marked);
  await Promise.all([loading, waiter.get('k', () => {})]);
  await holder.close();
}
console.log('closed');
