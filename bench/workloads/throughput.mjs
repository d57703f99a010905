// A workload's `start` runs in each process of a contender and gives its methods. Unless the workload
// has a `conduct` of its own, the runner calls `round`, which gives that round's figures.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { drive, range, timer } from './drive.mjs';
import { values } from './values.mjs';

export const keyOf = (id) => `key:${id}`;
export const hasId = (value, id) => value.id === id;

/** Whatever these features leave behind, in the cache or in the compiled code, is then there. */
function useGroupsAndWrites(cache) {
  async function call(id) {
    const [key, tags] = [`used:${id}`, [`used:${id}`]];
    for (const _ of range(2)) await cache.get(key, async () => ({ id }), { tags });
    await cache.invalidateTags(tags);
    await cache.getMany([key], async () => new Map([[key, { id }]]));
    await cache.write(key, async () => {});
  }
  return drive({ call }, { inFlight: 64, count: 2000 });
}

/** Opens the cache over a source that counts its loads. */
export async function openCounted({ open, value = '200 B', tagged, usedBefore }) {
  const cache = await open();
  if (usedBefore) await useGroupsAndWrites(cache);
  const make = values[value]();
  const options = range(100).map((group) => (tagged ? { tags: [`group:${group}`] } : undefined));
  const source = {
    cache,
    make,
    options,
    loads: 0,
    read(id) {
      const load = async () => {
        source.loads++;
        return make(id);
      };
      return cache.get(keyOf(id), load, options[id % 100]);
    },
    /** Runs `work`, and fails unless it causes exactly `expected(its result)` loads. */
    async expectLoads(expected, work) {
      const before = source.loads;
      const result = await work();
      assert.equal(source.loads - before, expected(result), 'The number of loads');
      return result;
    },
  };
  return source;
}

export const none = () => 0;
export const oneEach = ({ done }) => done;

/** Caches the keys, and reads them back. Peers turn Dates into strings, so values are compared as JSON. */
export async function fill(source, count, inFlight) {
  await source.expectLoads(oneEach, () => drive({ call: source.read, check: hasId }, { inFlight, count }));
  // cachified stores a value after it has returned it.
  await sleep(20);
  const isWhole = (value, id) =>
    id < 50 ? JSON.stringify(value) === JSON.stringify(source.make(id)) : hasId(value, id);
  await source.expectLoads(none, () => drive({ call: source.read, check: isWhole }, { inFlight, count }));
}

function hitJob({ cache, options }, { keys: count, batch }, load) {
  // A prime step visits every key once, in a scattered order.
  const ids = range(count).map((index) => (index * 7919) % count);
  const keys = ids.map(keyOf);
  if (!batch) {
    const tags = ids.map((id) => options[id % 100]);
    return {
      call: (i) => cache.get(keys[i % count], load, tags[i % count]),
      check: (value, i) => value?.id === ids[i % count],
    };
  }
  const batches = range(count / batch).map((index) => keys.slice(index * batch, (index + 1) * batch));
  return {
    call: (i) => cache.getMany(batches[i % batches.length], load),
    check: (found, i) =>
      found.length === batch && found.every(({ id }, at) => id === ids[(i * batch + at) % count]),
  };
}

/** With `batch`, keys go through `getMany`. With `fromMemory`, leasekit must serve them from its tier. */
export const hits = {
  async start(settings) {
    const { keys, inFlight, batch = 1, fillInFlight = 64 } = settings;
    const source = await openCounted(settings);
    await fill(source, keys, fillInFlight);
    const job = hitJob(source, settings, () => void source.loads++);
    const time = timer(job, Math.ceil(inFlight / batch));
    const fromMemory = settings.fromMemory && 'stats' in source.cache;
    const memoryHits = () => source.cache.stats().sources.memory;
    return {
      async round({ roundMs, round }) {
        const before = fromMemory && memoryHits();
        const { rate, done } = await source.expectLoads(none, () => time(roundMs));
        if (fromMemory && round > 0)
          assert.ok(memoryHits() - before >= done * 0.99, 'Hits came from the store');
        return { rate: rate * batch };
      },
    };
  },
};

export const misses = {
  async start(settings) {
    const source = await openCounted(settings);
    const time = timer({ call: source.read, check: hasId }, settings.inFlight);
    return {
      async round({ roundMs }) {
        const { rate, next } = await source.expectLoads(oneEach, () => time(roundMs));
        await sleep(20);
        await source.expectLoads(none, () => source.read(next - 1));
        return { rate };
      },
    };
  },
};

/** Every invalidation meets a value that was cached, off the clock, just before. */
export const invalidations = {
  async start(settings) {
    const { keys: count, inFlight } = settings;
    const source = await openCounted(settings);
    const keys = range(count).map(keyOf);
    const job = { call: (id) => source.cache.invalidate(keys[id]) };
    return {
      async round({ roundMs }) {
        let [done, elapsedMs] = [0, 0];
        while (elapsedMs < roundMs / 4) {
          // That every key loads again also proves the last pass.
          await source.expectLoads(oneEach, () => drive({ call: source.read }, { inFlight, count }));
          await sleep(10);
          elapsedMs += (await drive(job, { inFlight, count })).elapsedMs;
          done += count;
        }
        return { rate: (done * 1000) / elapsedMs };
      },
    };
  },
};
