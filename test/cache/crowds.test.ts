import { expect, test } from 'vitest';
import { LoadLimit } from '../../src/cache/loading/load-limit.ts';
import { LoaderCall } from '../../src/cache/loading/loader-call.ts';
import { RUNTIME, systemRuntime } from '../../src/common/runtime.ts';
import { memoryStore } from '../../src/index.ts';
import { gate } from '../support/gate.ts';
import { describeStores } from '../support/stores.ts';
import { until } from '../support/until.ts';
import { cacheOn, counted, held, instances, never } from './helpers.ts';

const versionOf = (row) => row.version;
const all = (count, call) => Promise.all(Array.from({ length: count }, (_, index) => call(index)));

describeStores('many changes of one key at once', (context) => {
  test('every set lands, and the highest version stays', async () => {
    const [cache] = await instances(context, { versionOf });
    await all(100, (version) => cache.set('k', { version }));
    expect(await cache.get('k', never)).toEqual({ version: 99 });
  });

  test('every invalidation lands, and the highest version is the floor', async () => {
    const [cache] = await instances(context, { versionOf });
    await all(100, (version) => cache.invalidate('k', { version }));
    expect(await cache.inspect('k')).toMatchObject({ version: 99 });
  });
});

test('writers of one key share their trips to the store', async () => {
  const { store, counts } = counted(memoryStore());
  const cache = cacheOn(store);
  const last = gate();
  const slow = cache.write('k', last.wait);
  await all(300, (index) => cache.write('k', () => index));
  expect(counts.swap).toBeLessThan(20);
  expect((await cache.inspect('k')).writeLeases).toHaveLength(1);
  last.open();
  await slow;
  expect((await cache.inspect('k')).writeLeases).toEqual([]);
});

test('a crowd of waiters polls less often, and one that waits alone afterwards keeps to pollMs', async () => {
  const store = memoryStore();
  const sleeps = [];
  const after = (ms, callback) => {
    sleeps.push(ms);
    return systemRuntime.after(ms, callback);
  };
  const holder = cacheOn(store);
  const cache = cacheOn(store, { pollMs: 7, waitMs: 60_000, [RUNTIME]: { ...systemRuntime, after } });
  for (const [waiters, sleepMs] of [
    [6000, 21],
    [1, 7],
  ]) {
    const slow = held('v');
    const filled = holder.get(`k${waiters}`, slow.load);
    await slow.reached;
    sleeps.length = 0;
    const waiting = all(waiters, () => cache.get(`k${waiters}`, never));
    await until(`three sleeps of ${sleepMs} ms`, () => sleeps.filter((ms) => ms === sleepMs).length >= 3);
    slow.open();
    expect(new Set([await filled, ...(await waiting)])).toEqual(new Set(['v']));
  }
});

test('a write that ends as another begins does not shorten the markers of that one', async () => {
  const store = memoryStore();
  const cache = cacheOn(store, { replicaLagMs: 1000, leaseMs: 20_000 });
  const [ending, beginning] = [gate(), gate()];
  const writes = [cache.write('k', ending.wait)];
  await ending.reached;
  writes.push(cache.write('k', beginning.wait), cache.write('k', beginning.wait));
  ending.open();
  await writes[0];
  const [{ data, writtenAt }] = await store.read(['p:c#k']);
  const { changed } = JSON.parse(data.slice(data.indexOf('{')));
  expect(changed.until < 0 ? -changed.until : changed.until - writtenAt).toBeGreaterThan(10_000);
  beginning.open();
  await Promise.all(writes);
});

test('an aborted batch looks at each of its loads only a few times', () => {
  let looks = 0;
  const loads = Array.from({ length: 1000 }, () => ({
    gone: undefined,
    get abandoned() {
      looks++;
      return this.gone;
    },
  }));
  const call = new LoaderCall({}, loads);
  for (const load of loads) {
    expect(call.signal.aborted).toBe(false);
    load.gone = { reason: 'gone' };
    call.abortIfAbandoned('gone');
  }
  expect(call.signal.aborted).toBe(true);
  expect(looks).toBeLessThan(3000);
});

test('the queue of loads keeps its order as loads leave it, and after it has run empty', async () => {
  const limit = new LoadLimit(1, 60_000, systemRuntime);
  for (let round = 0; round < 2; round++) {
    const [running, ...queued] = Array.from({ length: 4 }, () => limit.claim());
    expect(running.admitted).toBeUndefined();
    running.finish();
    queued[1].skipQueue();
    queued.push(limit.claim());
    for (const ticket of queued) {
      await ticket.admitted;
      ticket.finish();
    }
  }
});
