import { LeaseCache, memoryStore } from '../../src/index.ts';

const options = {
  store: memoryStore(),
  ttlMs: 600_000,
  leaseMs: 600_000,
  storeTimeoutMs: 600_000,
  memory: true,
};
const [holder, waiter] = [new LeaseCache(options), new LeaseCache({ ...options, waitMs: 200 })];

// Nothing but the waiter's own timer keeps this process alive.
await new Promise((started) => void holder.get('k', () => new Promise(started)));
const { source, value } = await waiter.read('k', () => 'own');
await waiter.invalidate('other');
console.log(source, value);
if (process.argv[2] === 'closes') await Promise.all([holder.close(), waiter.close()]);
