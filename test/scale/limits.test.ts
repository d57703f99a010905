import { describe, expect, test, vi } from 'vitest';
import { systemRuntime } from '../../src/common/runtime.ts';
import { ExpiringMap, LeaseCache, Locks, memoryStore } from '../../src/index.ts';
import { Gateway } from '../../src/store/gateway.ts';

const TEN_YEARS_MS = 3650 * 86_400_000;
const text = (length: number) => 'x'.repeat(length);
const names = (count: number) => Array.from({ length: count }, (_, index) => `n${index}`);
const nested = (levels: number) => names(levels).reduce<unknown>((inner) => [inner], 0);

/** Everything on one store whose calls are counted: a refusal is quick if it never waits for the store. */
function setUp() {
  const store = memoryStore();
  const spies = [vi.spyOn(store, 'read'), vi.spyOn(store, 'swap')];
  const cacheWith = (options = {}) => new LeaseCache({ store, ttlMs: 60_000, ...options });
  return {
    cacheWith,
    cache: cacheWith(),
    locksWith: (options = {}) => new Locks({ store, ...options }),
    map: new ExpiringMap({ store, ttlMs: 60_000 }),
    storeCalls: () => spies.reduce((sum, spy) => sum + spy.mock.calls.length, 0),
  };
}

type Use = (things: ReturnType<typeof setUp>, size: number) => unknown;
const one = () => 1;
const none = () => new Map();

const limits: [what: string, limit: number, named: RegExp, use: Use][] = [
  ['the key of get', 16_384, /key/, ({ cache }, size) => cache.get(text(size), one)],
  [
    'the last key of a long getMany',
    16_384,
    /key/,
    ({ cache }, size) => cache.getMany([...names(3000), text(size)], none),
  ],
  ['the key of invalidate', 16_384, /key/, ({ cache }, size) => cache.invalidate(['a', text(size)])],
  ['the key of write', 16_384, /key/, ({ cache }, size) => cache.write(text(size), one)],
  ['the key of an expiring record', 16_384, /key/, ({ map }, size) => map.set(text(size), 1)],
  ['the name of a lock', 16_384, /name/, ({ locksWith }, size) => locksWith().withLock(text(size), one)],
  ['a prefix', 100, /prefix/, ({ cacheWith }, size) => cacheWith({ prefix: text(size) })],
  ['a shape', 100, /shape/, ({ cacheWith }, size) => cacheWith({ shape: text(size) })],
  ['the tags of an entry', 64, /tags/, ({ cache }, size) => cache.get('k', one, { tags: names(size) })],
  ['a tag', 512, /tag/, ({ cache }, size) => cache.get('k', one, { tags: text(size) })],
  ['a tag to invalidate', 512, /tag/, ({ cache }, size) => cache.invalidateTags(text(size))],
  [
    'the last tag of a long getMany',
    512,
    /tag/,
    ({ cache }, size) =>
      cache.getMany([...names(3000), 'last'], none, { tags: (key) => (key === 'last' ? text(size) : []) }),
  ],
  ['the nesting of a value', 256, /nest|deep/, ({ map }, size) => map.set('k', nested(size))],
  ["a cache's lifetime", TEN_YEARS_MS, /ttlMs/, ({ cacheWith }, size) => cacheWith({ ttlMs: size })],
  ["a read's lifetime", TEN_YEARS_MS, /ttlMs/, ({ cache }, size) => cache.get('k', one, { ttlMs: size })],
  ["a record's lifetime", TEN_YEARS_MS, /ttlMs/, ({ map }, size) => map.set('k', 1, { ttlMs: size })],
  ['waitMs', 2 ** 31 - 1, /waitMs/, ({ cacheWith }, size) => cacheWith({ waitMs: size })],
  ['leaseMs', 2 ** 31 - 1, /leaseMs/, ({ cacheWith }, size) => cacheWith({ leaseMs: size }).get('k', one)],
  ["a lock's pollMs", 4000, /pollMs/, ({ locksWith }, size) => locksWith({ pollMs: size })],
  ["a lock's owner", 300, /owner/, ({ locksWith }, size) => locksWith({ owner: text(size) })],
];

describe.each(limits)('%s', (_, limit, named, use) => {
  test('is accepted at its limit', async () => {
    await expect((async () => void (await use(setUp(), limit)))()).resolves.toBeUndefined();
  });

  test('is refused past it, by name and number, without a store call', async () => {
    const things = setUp();
    const error = await (async () => use(things, limit + 1))().catch((thrown) => thrown);
    expect(error).toMatchObject({ code: expect.any(String), message: expect.stringMatching(named) });
    expect(error.message).toContain(String(limit));
    expect(error.message.length).toBeLessThan(400);
    expect(things.storeCalls()).toBe(0);
  });
});

test('a value nested far too deeply is refused without overflowing the stack', async () => {
  await expect(setUp().cache.get('k', () => nested(100_000))).rejects.toMatchObject({
    code: 'UNSUPPORTED_VALUE',
  });
});

test('a value too large for the store is returned and reported by a cache, and refused by a map', async () => {
  const [store, onError, large] = [memoryStore({ maxBytes: 65_536 }), vi.fn(), text(40_000)];
  const refusal = { code: 'VALUE_TOO_LARGE', message: expect.stringMatching(/\d+ bytes/) };
  const cache = new LeaseCache({ store, ttlMs: 60_000, onError });
  expect(await cache.read('k', () => large)).toMatchObject({ value: large, source: 'uncached' });
  expect(onError.mock.calls).toMatchObject([[refusal]]);
  await expect(new ExpiringMap({ store, ttlMs: 60_000 }).set('k', large)).rejects.toMatchObject(refusal);
});

test('a full in-process store evicts cache records, and refuses others without losing one', async () => {
  const store = memoryStore({ maxEntries: 1000 });
  const [cache, map] = [new LeaseCache({ store, ttlMs: 60_000 }), new ExpiringMap({ store, ttlMs: 60_000 })];
  await Promise.all(names(1000).map((key) => map.set(key, key)));
  for (const key of names(3000)) await cache.get(key, one);
  expect(store.size).toBe(2000);
  const full = /full.*memoryStore/;
  await expect(map.set('another', 1)).rejects.toThrow(full);
  await expect(new Locks({ store }).acquire('name')).rejects.toThrow(full);
  await expect(cache.write('key', one)).rejects.toThrow(full);
  expect(await Promise.all(names(1000).map((key) => map.get(key)))).toEqual(names(1000));
});

test('past 65,536 waiting batches a store call fails at once, and the earlier ones are answered', async () => {
  const store = Object.assign(memoryStore(), { maxBatch: 1 });
  const gateway = new Gateway({ store, runtime: systemRuntime, storeTimeoutMs: 1000 });
  const inFlight = 32;
  const accepted = names(65_536 + inFlight).map((name) => gateway.read(name));
  await expect(gateway.read('another')).rejects.toThrow('65536 batches are already waiting');
  expect(await Promise.all(accepted)).toHaveLength(65_536 + inFlight);
});
