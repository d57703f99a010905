import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { gate } from '../../test/support/gate.ts';
import { now, range } from './drive.mjs';

/** Many instances, each with its own connection, ask for one missing key at once. */
export const herd = {
  async start({ open, instances, readers }) {
    const caches = await Promise.all(range(instances).map(() => open()));
    return {
      async round({ round }) {
        let loads = 0;
        let loadedAt;
        async function load() {
          loads++;
          // Over five rounds the load ends in each part of a 50 ms polling period.
          await sleep(105 + (round % 5) * 10);
          loadedAt ??= now();
          return { round };
        }
        const reads = caches.flatMap((cache) => range(readers).map(() => cache.get(`herd:${round}`, load)));
        const found = await Promise.all(reads);
        const lastWaiterMs = now() - loadedAt;
        assert.ok(found.every((value) => value.round === round));
        return { loads, lastWaiterMs };
      },
    };
  },
};

/** A slow load reads 500, the price becomes 450 and is invalidated, the load ends. What is read next? */
export const priceRace = {
  async start({ open, times }) {
    const [reader, writer] = [await open(), await open()];
    async function leavesStale(key) {
      const slow = gate();
      const read = reader.get(key, () => slow.wait().then(() => ({ price: 500 })));
      await slow.reached;
      await writer.invalidate(key);
      slow.open();
      await read;
      await sleep(5);
      return (await writer.get(key, async () => ({ price: 450 }))).price !== 450;
    }
    return { round: () => countStale(times, leavesStale) };
  },
};

/** A reader far from Redis holds a value in memory, and reads it as soon as another's invalidation returns. */
export const readAfterInvalidation = {
  async start({ open, times, addresses }) {
    const [reader, writer] = [await open({ addresses: { redis: addresses.distantRedis } }), await open()];
    async function readsStale(key) {
      for (const _ of range(3)) await reader.get(key, async () => ({ price: 500 }));
      await writer.invalidate(key);
      return (await reader.get(key, async () => ({ price: 450 }))).price !== 450;
    }
    return { round: () => countStale(times, readsStale) };
  },
};

async function countStale(times, isStale) {
  let stale = 0;
  for (const attempt of range(times)) if (await isStale(`price:${attempt}`)) stale++;
  return { stale };
}
