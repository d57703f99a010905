import { ExpiringMap } from '../../src/expiring/expiring-map.ts';
import { openStore } from '../support/open-store.ts';

const { description, prefix, callers, rounds } = JSON.parse(process.argv[2]);
const { store, close } = await openStore(description);
const map = new ExpiringMap({ store, prefix, ttlMs: 600_000, storeTimeoutMs: 20_000 });

process.once('message', async () => {
  const results = { counts: [], taken: [], added: [] };
  const caller = async () => {
    for (let round = 0; round < rounds; round++) {
      const [{ count }, code, added] = await Promise.all([
        map.increment('hot'),
        map.take(`code-${round}`, { ifEquals: `secret-${round}` }),
        map.add(`claim-${round}`, process.pid),
      ]);
      results.counts.push(count);
      if (code) results.taken.push(round);
      if (added) results.added.push(round);
    }
  };
  await Promise.all(Array.from({ length: callers }, caller));
  await map.close();
  await close();
  process.send(results, () => process.disconnect());
});
process.send('ready');
