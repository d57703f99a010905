// The follower that change-feed.ts measures.
import { Redis } from 'ioredis';
import { LeaseCache } from '../src/index.ts';
import { followChanges } from '../src/postgres.ts';

const [database, redisUrl] = process.argv.slice(2);
const peak = { rss: 0, heap: 0, keys: 0 };
let doneAt: Map<string, number> | undefined = new Map();

class TimedCache extends LeaseCache {
  override async invalidate(keys: string[]): Promise<void> {
    await super.invalidate(keys);
    peak.keys += keys.length;
    const now = Number(process.hrtime.bigint()) / 1e6;
    for (const key of keys) doneAt?.set(key, now);
  }
}

const cache = new TimedCache({ connection: new Redis(redisUrl), prefix: 'bench', ttlMs: 60_000 });
const tables = { items: { cache, keys: (row: { id: number }) => [`item:${row.id}`] } };
const feed = await followChanges({ database, name: 'bench', tables, waitMs: 600_000 });

function sample() {
  const { rss, heapUsed } = process.memoryUsage();
  return Object.assign(peak, { rss: Math.max(peak.rss, rss), heap: Math.max(peak.heap, heapUsed) });
}

process.on('message', async (command) => {
  await feed.caughtUp();
  if (command === 'watch') {
    doneAt = undefined;
    peak.keys = 0;
    setInterval(sample, 20);
  }
  process.send?.(command === 'times' ? doneAt : sample());
});
process.send?.('ready');
