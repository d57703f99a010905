// Follows the table `items` until it is told to stop. With `hang`, its first clear never returns.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { LeaseCache } from '../../src/index.ts';
import { followChanges } from '../../src/postgres.ts';

const { database, name, redis, hang, takeoverMs } = JSON.parse(process.argv[2]);
const connection = new Redis(redis);
const cache = new LeaseCache({ connection, prefix: name, ttlMs: 600_000 });
// A slow cache, so that a kill finds work under way.
cache.invalidate = (keys) => sleep(25).then(() => LeaseCache.prototype.invalidate.call(cache, keys));
if (hang) cache.clear = () => new Promise(() => process.send('clearing'));

const tables = { items: { cache, keys: (row) => [`item:${row.id}`] } };
const feed = await followChanges({ database, name, tables, takeoverMs });
process.send('started');
process.once('message', async () => {
  await feed.stop();
  await cache.close();
  connection.disconnect();
  process.disconnect();
});
