import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { LeaseCache } from '../../src/index.ts';
import { cacheOn, held, inProcess, instances, never, pair } from './helpers.ts';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const pass = (ms: number) => vi.advanceTimersByTimeAsync(ms);
const exact = { ttlMs: 1000, jitterMs: 0 };

test('the default cache works under fake timers, and expires to the millisecond', async () => {
  const cache = new LeaseCache(exact);
  expect(await cache.read('k', () => 1)).toEqual({ value: 1, source: 'filled', ttlMs: 1000 });
  await pass(999);
  expect(await cache.read('k', never)).toEqual({ value: 1, source: 'hit', ttlMs: 1 });
  await pass(1);
  expect(await cache.get('k', () => 2)).toBe(2);
});

test.each([
  [{}, 901, 1000],
  [{ jitterMs: 50 }, 1000, 1050],
])('jitter %o spreads lifetimes from %i to %i', async (options, least, most) => {
  const cache = cacheOn(inProcess().store, { ttlMs: 1000, ...options });
  const reads = await Promise.all(
    Array.from({ length: 3000 }, (_, index) => cache.read(`k${index}`, () => 1)),
  );
  const lifetimes = reads.map(({ ttlMs }) => ttlMs);
  expect([Math.min(...lifetimes), Math.max(...lifetimes)]).toEqual([least, most]);
});

test('a lifetime may be given for one call, or computed from the value', async () => {
  const cache = cacheOn(inProcess().store, exact);
  const options = Object.freeze({ ttlMs: 5000 });
  expect((await cache.read('a', () => 1, options)).ttlMs).toBe(5000);
  expect((await cache.read('b', () => 123.9, { ttlMs: (value) => value })).ttlMs).toBe(123);
  expect(await cache.read('c', () => 0, { ttlMs: (value) => value })).toEqual({
    value: 0,
    source: 'uncached',
    ttlMs: 0,
  });
  await expect(cache.get('d', () => Number.NaN, { ttlMs: (value) => value })).rejects.toMatchObject({
    option: 'ttlMs',
  });
});

test.each([{}, { tags: 't' }])('a load slower than the lifetime gets all of it (%o)', async (options) => {
  const cache = new LeaseCache(exact);
  const slow = held('v');
  const read = cache.read('k', slow.load, options);
  await slow.reached;
  await pass(20_000);
  slow.open();
  expect(await read).toEqual({ value: 'v', source: 'filled', ttlMs: 1000 });
  await pass(999);
  expect(await cache.get('k', never)).toBe('v');
});

test("a load that is not to be cached leaves another shape's fresh value alone", async () => {
  const [a, b] = await instances(inProcess(), { shape: 'old' }, { shape: 'new' });
  await a.get('k', () => 1);
  await b.get('k', () => 2, { ttlMs: () => 0 });
  expect(await a.get('k', never)).toBe(1);
});

test('a tag lasts as long as the longest-lived of its entries, and no longer than need be', async () => {
  const { store } = inProcess();
  const cache = cacheOn(store, { ...exact, leaseMs: 100 });
  await cache.get('k', () => 'v', { tags: 't', ttlMs: 100_000 });
  await pass(99_999);
  expect(await cache.get('k', never)).toBe('v');
  await pass(400_000);
  expect(store.size).toBe(0);
});

test('short-lived entries with tags of their own leave nothing behind', async () => {
  const { store } = inProcess();
  const cache = cacheOn(store, { ...exact, leaseMs: 1000 });
  const keys = Array.from({ length: 20_000 }, (_, index) => `k${index}`);
  await cache.getMany(keys, () => new Map(), { tags: (key) => key });
  await cache.invalidateTags(keys.slice(0, 10_000));
  await pass(8000);
  expect(store.size).toBe(0);
});

test('renewal stops at maxLoadMs, and a reader that had joined takes over', async () => {
  const cache = new LeaseCache({ ...exact, waitMs: 60_000 });
  const slow = held('slow');
  const read = cache.read('k', slow.load);
  const joined = cache.read('k', () => 'own');
  await slow.reached;
  await pass(29_900);
  expect((await cache.inspect('k')).lease).toBeDefined();
  await pass(500);
  expect(await joined).toMatchObject({ value: 'own', source: 'filled' });
  slow.open();
  expect(await read).toMatchObject({ value: 'slow', source: 'lost' });
});

test('a write lease is renewed for as long as the change runs', async () => {
  const cache = new LeaseCache(exact);
  await cache.write('k', async ({ signal }) => {
    await pass(100_000);
    expect((await cache.read('k', () => 1)).source).toBe('uncached');
    expect(signal.aborted).toBe(false);
  });
});

describe('staleMs', () => {
  test('a second invalidation does not extend the copy', async () => {
    const cache = cacheOn(inProcess().store, { ...exact, staleMs: 500 });
    await cache.get('k', () => 'old');
    await cache.invalidate('k');
    await pass(300);
    await cache.invalidate('k');
    expect(await cache.inspect('k')).toMatchObject({ state: 'stale', value: 'old', ttlMs: 200 });
    await pass(200);
    expect((await cache.inspect('k')).state).toBe('absent');
  });

  test('expiry leaves no copy', async () => {
    const cache = cacheOn(inProcess().store, { ...exact, staleMs: 5000, graceMs: 5000 });
    await cache.get('k', () => 'old');
    await pass(1000);
    await cache.invalidate('k');
    expect((await cache.inspect('k')).state).toBe('absent');
  });

  test('a failed load does not bring the copy back as a value', async () => {
    const cache = cacheOn(inProcess().store, { ...exact, staleMs: 500 });
    await cache.get('k', () => 'old');
    await cache.invalidate('k');
    await expect(cache.get('k', never)).rejects.toThrow();
    expect(await cache.get('k', () => 'new')).toBe('new');
  });
});

describe('graceMs', () => {
  const graceful = { ...exact, graceMs: 8000 };
  async function aged(options = {}) {
    const caches = await instances(inProcess(), graceful, graceful, graceful);
    await caches[0].get('k', () => 'old', options);
    await pass(1500);
    return caches;
  }
  const herd = (caches, load) =>
    Promise.all(caches.flatMap((cache) => Array.from({ length: 50 }, () => cache.read('k', load))));
  const expired = { value: 'old', source: 'grace', ttlMs: 0 };

  test('everybody gets the expired value at once, and one refreshes it to a full lifetime', async () => {
    const caches = await aged();
    const slow = held('new');
    for (const _ of [1, 2]) expect(await herd(caches, slow.load)).toEqual(Array(150).fill(expired));
    slow.open();
    await pass(0);
    expect(slow.calls()).toBe(1);
    expect(await caches[2].read('k', never)).toEqual({ value: 'new', source: 'hit', ttlMs: 1000 });
  });

  test('a failed refresh is reported, and tried again only after a pause', async () => {
    const caches = await aged();
    const failing = vi.fn(never);
    for (const _ of [1, 2]) {
      expect(await herd(caches, failing)).toEqual(Array(150).fill(expired));
      await pass(100);
    }
    expect(failing).toHaveBeenCalledTimes(1);
    expect(caches.flatMap(({ errors }) => errors)).toMatchObject([{ code: 'REFRESH_FAILED', key: 'k' }]);
    await pass(1000);
    await caches[0].get('k', () => 'new');
    await pass(0);
    expect(await caches[1].get('k', never)).toBe('new');
  });

  test('a refresh that fails with an object that has no text is reported too', async () => {
    const [a] = await aged();
    expect(await a.read('k', () => Promise.reject(Object.create(null)))).toEqual(expired);
    await pass(0);
    expect(a.errors).toMatchObject([{ code: 'REFRESH_FAILED', key: 'k' }]);
  });

  test('a refresh that finds a value not to be cached ends the grace', async () => {
    const [a, b] = await aged();
    const unlessGone = { ttlMs: (row) => (row ? 1000 : 0) };
    expect(await a.read('k', () => null, unlessGone)).toEqual(expired);
    await pass(0);
    expect(await b.read('k', () => null, unlessGone)).toMatchObject({ value: null, source: 'uncached' });
  });

  test('getMany refreshes its expired keys in one call, and does not wait for it', async () => {
    const cache = cacheOn(inProcess().store, graceful);
    await cache.getMany(['a', 'b'], (keys) => new Map(keys.map((key) => [key, 'old'])));
    await pass(1500);
    const slow = held(new Map([['a', 'new']]));
    expect(await cache.getMany(['a', 'b'], slow.load)).toEqual(['old', 'old']);
    slow.open();
    await pass(0);
    expect([slow.calls(), await cache.getMany(['a', 'b'], never)]).toEqual([1, ['new', undefined]]);
  });

  test.each([
    ['key', (cache) => cache.invalidate('k')],
    ['tag', (cache) => cache.invalidateTags('t')],
    ['clear', (cache) => cache.clear()],
    ['the end of the grace', () => pass(7500)],
  ])('never covers a value ended by %s', async (_, end) => {
    const [a, b] = await aged({ tags: 't' });
    await end(a);
    await expect(b.get('k', never)).rejects.toThrow('should not have run');
  });
});

test('minLoadIntervalMs spaces the leases of a key, across invalidations by any process', async () => {
  const [a, b, plain] = await instances(
    inProcess(),
    { minLoadIntervalMs: 20_000 },
    { minLoadIntervalMs: 20_000 },
    {},
  );
  await a.get('k', () => 1);
  await plain.invalidate('k');
  const load = vi.fn(() => 2);
  const read = b.read('k', load);
  for (let step = 0; step < 199; step++) await pass(100);
  expect(load).not.toHaveBeenCalled();
  await pass(100);
  expect(await read).toMatchObject({ value: 2, source: 'filled' });
});

test('markers end: recentlyChanged after replicaLagMs, a floor after a minute', async () => {
  const [a, b] = await pair(inProcess(), {
    ...exact,
    maxLoadMs: 30_000,
    replicaLagMs: 500,
    versionOf: (row) => row.v,
  });
  await a.invalidate('k', { version: 5 });
  await pass(500);
  expect(await b.get('k', ({ recentlyChanged }) => ({ v: 1, recentlyChanged }))).toMatchObject({
    recentlyChanged: false,
  });
  await pass(59_499);
  expect(await b.set('k', { v: 1 })).toBe(false);
  await pass(1);
  expect(await b.set('k', { v: 1 })).toBe(true);
});
