import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { median, sum } from '../runner/statistics.mjs';
import { drive, latencies, now, range, timer } from './drive.mjs';
import { createLedger, staleShare } from './staleness.mjs';
import { keyOf } from './throughput.mjs';
import { seededRandom, values } from './values.mjs';

/** `length` ids, where the one of rank r comes with a chance in proportion to 1 / r. */
function zipf(keys, length, random) {
  let total = 0;
  const bounds = range(keys).map((rank) => {
    total += 1 / (rank + 1);
    return total;
  });
  const points = Float64Array.from({ length }, () => random() * total).sort();
  let id = 0;
  const ids = Array.from(points, (point) => {
    while (bounds[id] < point) id++;
    return { id, order: random() };
  });
  return Int32Array.from(
    ids.sort((a, b) => a.order - b.order),
    ({ id }) => id,
  );
}

/** Skewed reads in each process; every hundredth call changes its key. A value's version is when it was loaded. */
export const skewed = {
  async start({ open, member, keys: count, inFlight }) {
    const [cache, ledger, make] = [await open(), createLedger(), values['200 B']()];
    const keys = range(count).map(keyOf);
    const loaders = range(count).map((id) => async () => ({ ...make(id), version: now() }));
    const ids = zipf(count, 100_003, seededRandom(member));
    async function call(index) {
      const [id, startedAt] = [ids[index % ids.length], now()];
      if (index % 100 === 99) {
        await cache.invalidate(keys[id]);
        return ledger.change(id, startedAt, now());
      }
      const value = await cache.get(keys[id], loaders[id]);
      if (value.id !== id) throw new Error(`Key ${id} gave the value of ${value.id}`);
      ledger.read(id, value.version, startedAt);
    }
    const readOnce = { call: (id) => cache.get(keys[id], loaders[id]) };
    for (const _ of range(2)) await drive(readOnce, { inFlight, count });
    return { ...ledger.methods, run: timer({ call }, inFlight) };
  },
  async conduct(team, { roundMs }) {
    // Processes that share cores need longer rounds to overlap fully.
    const runs = await team.all('run', 2 * roundMs);
    const rate =
      (sum(runs.map(({ done }) => done)) * 1000) /
      Math.max(...runs.map(({ done, rate }) => (done * 1000) / rate));
    return { rate, staleReads: await staleShare(team) };
  },
};

const heldKeys = range(100).map(keyOf);

/** Reads the keys until they all come from `source`, and fails on a value from before the last invalidation. */
async function hold(cache, round, source) {
  for (let attempt = 0; attempt < 200; attempt++) {
    const reads = await Promise.all(heldKeys.map((key) => cache.read(key, async () => round)));
    assert.ok(
      reads.every(({ value }) => value === round),
      'A stale read',
    );
    if (reads.every((read) => read.source === source)) return;
    if (attempt > 1) await sleep(20);
  }
  throw new Error(`The keys never came from "${source}"`);
}

/** The first process invalidates, one at a time, keys that every member in the others holds in memory. */
export const fanOut = {
  async start({ open, member, members, processes }) {
    const memory = member > 0 || (members > 0 && { maxEntries: 0 });
    const instances = range(member === 0 ? 1 : members / (processes - 1));
    const caches = await Promise.all(instances.map(() => open({ options: { memory } })));
    const job = { call: (index) => caches[0].invalidate(heldKeys[index]) };
    return {
      async hold(round) {
        for (const cache of caches) await hold(cache, round, member === 0 ? 'hit' : 'memory');
      },
      invalidateAll: () => latencies(job, heldKeys.length),
    };
  },
  async conduct(team, { round }) {
    const times = [];
    for (const pass of range(round === 0 ? 8 : 2)) {
      await team.all('hold', `${round}.${pass}`);
      times.push(...(await team.members[0].call('invalidateAll')));
    }
    return { p50: median(times) };
  },
};
