// Closes while a wake-up is being published, on a client that does not keep the process alive.
import { setTimeout as sleep } from 'node:timers/promises';
import { LeaseCache, Locks, memoryStore } from '../../src/index.ts';
import { until } from '../support/until.ts';

const store = memoryStore();
let published = 0;
store.bus.publish = () => sleep(300, undefined, { ref: false }).then(() => void published++);

const untilRecordShows = (name: string, mark: RegExp) =>
  until(`${name} to show ${mark}`, async () => mark.test((await store.read([name]))[0].data ?? ''));

if (process.argv[2] === 'locks') {
  const [holder, waiter] = [1, 2].map(() => new Locks({ store, prefix: 'p' }));
  const lease = await holder.acquire('k');
  void waiter.acquire('k');
  await untilRecordShows('p:l#k', /wanted/);
  await lease.release();
  await holder.close();
} else {
  const [holder, waiter] = [1, 2].map(() => new LeaseCache({ store, prefix: 'p', ttlMs: 60_000 }));
  const loading = holder.get('k', () => untilRecordShows('p:c#k', /awaited/));
  await Promise.all([loading, waiter.get('k', () => {})]);
  await holder.close();
}
console.log('closed after publishing', published);
