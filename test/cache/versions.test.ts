// How versions meet the changes that name none: a tag's invalidation, and clear.
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { gate } from '../support/gate.ts';
import { cacheOn, held, inProcess, intercepted, never } from './helpers.ts';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const pass = (ms: number) => vi.advanceTimersByTimeAsync(ms);
const versioned = { ttlMs: 3_600_000, versionOf: (row) => row.v };
const tagged = { tags: 't' };

describe('after invalidateTags', () => {
  async function invalidated() {
    const cache = cacheOn(inProcess().store, versioned);
    await cache.get('k', () => ({ v: 5 }), tagged);
    await cache.invalidateTags('t');
    return cache;
  }

  test('a missing row is cached', async () => {
    const cache = await invalidated();
    expect(await cache.read('k', () => null, tagged)).toMatchObject({ source: 'filled' });
  });

  test("the floor lasts a minute, not the value's lifetime", async () => {
    const cache = await invalidated();
    const reseeded = async () => (await cache.read('k', () => ({ v: 1 }), tagged)).source;
    expect(await reseeded()).toBe('uncached');
    await pass(59_999);
    expect(await reseeded()).toBe('uncached');
    await pass(1);
    expect(await reseeded()).toBe('filled');
  });

  test('set stores again a minute later, under the tags that it inherits', async () => {
    const cache = await invalidated();
    await pass(60_000);
    expect(await cache.set('k', { v: 6 })).toBe(true);
    expect(await cache.get('k', never)).toEqual({ v: 6 });
    await cache.invalidateTags('t');
    expect(await cache.get('k', () => ({ v: 7 }))).toEqual({ v: 7 });
  });
});

test('a floor ends a minute after an uncached refresh has dropped its value', async () => {
  const cache = cacheOn(inProcess().store, { ...versioned, ttlMs: 1000, graceMs: 3_600_000 });
  await cache.get('k', () => ({ v: 5 }));
  await pass(1000);
  await cache.get('k', () => ({ v: 6 }), { ttlMs: () => 0 });
  await pass(60_000);
  expect(await cache.read('k', () => null)).toMatchObject({ value: null, source: 'filled' });
});

test('a missing row is cached under a floor from before a failover', async () => {
  const { store } = inProcess();
  await cacheOn(store, versioned).get('k', () => ({ v: 5 }));
  const failedOver = intercepted(store, async (method, _, send) => {
    const replies = await send();
    return method === 'read' ? replies.map((seen) => ({ ...seen, inherited: true })) : replies;
  });
  expect(await cacheOn(failedOver, versioned).read('k', () => null)).toMatchObject({ source: 'filled' });
});

describe('clear', () => {
  test('renews a marker whose option its own process lacks, and so leaves no note for', async () => {
    const { store } = inProcess();
    const lagging = cacheOn(store, { replicaLagMs: 300 });
    await lagging.invalidate('k');
    await pass(250);
    await cacheOn(store).clear();
    await pass(100);
    expect(await lagging.get('k', ({ recentlyChanged }) => recentlyChanged)).toBe(true);
  });

  test.each([
    ['versionOf', { ...versioned }],
    ['replicaLagMs', { replicaLagMs: 30_000 }],
    ['both', { ...versioned, replicaLagMs: 30_000 }],
  ])('does not keep the markers of %s alive by being repeated', async (_, options) => {
    const { store } = inProcess();
    const cache = cacheOn(store, options);
    await cache.get('cleared', () => ({ v: 1 }));
    await cache.invalidate('invalidated', options.versionOf && { version: 1 });
    for (let round = 0; round < 8; round++) {
      await cache.clear();
      await pass(10_000);
    }
    expect((await store.scan('p:c#', undefined)).names).toEqual([]);
  });

  /** A set of version 1 that has looked at the key, and whose swap is still on its way. */
  async function delayedSet(store) {
    const swap = gate();
    const slow = intercepted(store, (method, _, send) =>
      method === 'swap' ? swap.wait().then(send) : send(),
    );
    const stored = cacheOn(slow, versioned).set('k', { v: 1 });
    await swap.reached;
    return () => {
      swap.open();
      return stored;
    };
  }

  test('stops a set whose record was made anew meanwhile', async () => {
    const { store } = inProcess();
    const cache = cacheOn(store, versioned);
    const failing = held(undefined);
    const first = cache.get('k', () => failing.load().then(never));
    await failing.reached;
    const land = await delayedSet(store);
    failing.open();
    await expect(first).rejects.toThrow();
    await cache.clear();
    const current = held({ v: 2 });
    const second = cache.get('k', current.load);
    await current.reached;

    expect(await land()).toBe(false);
    current.open();
    await second;
    expect(await cache.get('k', () => ({ v: 2 }))).toEqual({ v: 2 });
  });

  test('stops a set that saw a marker, though the marker then ends', async () => {
    const { store } = inProcess();
    const cache = cacheOn(store, versioned);
    await cache.invalidate('k');
    await pass(59_000);
    await cache.invalidate('k', { version: 0 });
    const land = await delayedSet(store);
    await cache.clear();
    await pass(2000);
    expect(await land()).toBe(false);
  });

  test("without one, a set that meets a reader's new lease still stores", async () => {
    const { store } = inProcess();
    const land = await delayedSet(store);
    const slow = held({ v: 0 });
    const read = cacheOn(store, versioned).get('k', slow.load);
    await slow.reached;
    expect(await land()).toBe(true);
    slow.open();
    await read;
  });
});
