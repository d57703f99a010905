import { setImmediate } from 'node:timers/promises';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { RUNTIME, systemRuntime } from '../../src/common/runtime.ts';
import { ExpiringMap } from '../../src/expiring/expiring-map.ts';
import { memoryStore } from '../../src/stores/in-process/store.ts';
import { altered, mapOn } from './helpers.ts';

afterEach(() => vi.useRealTimers());

describe('bad input', () => {
  test.each([
    [{}, 'ttlMs'],
    ...[0, -1, 0.4, Number.NaN, '10', Number.POSITIVE_INFINITY].map((ttlMs) => [{ ttlMs }, 'ttlMs']),
    [{ ttl: 5 }, 'ttl'],
    [{ ttlMs: 5, connection: undefined }, 'connection'],
    [{ ttlMs: 5, store: altered(memoryStore(), { local: false }) }, 'prefix'],
    [{ ttlMs: 5, types: { Money: {} } }, 'types'],
    [{ ttlMs: 5, storeTimeoutMs: 0 }, 'storeTimeoutMs'],
  ])('the constructor refuses %j', (options, option) => {
    expect(() => new ExpiringMap(options)).toThrow(
      expect.objectContaining({ code: 'INVALID_OPTION', option }),
    );
  });

  test.each([
    ['INVALID_ARGUMENT', (map) => map.get('')],
    ['INVALID_ARGUMENT', (map) => map.delete(7)],
    ['INVALID_ARGUMENT', (map) => map.set('k', 'new', 5000)],
    ['INVALID_ARGUMENT', (map) => map.take('k', 'guess')],
    ['INVALID_ARGUMENT', (map) => map.increment('k')],
    ['INVALID_OPTION', (map) => map.take('k', { ifEquals: undefined })],
    ['INVALID_OPTION', (map) => map.take('k', { equals: 'guess' })],
    ['INVALID_OPTION', (map) => map.touch('k', { ttlMs: 0 })],
    ['INVALID_OPTION', (map) => map.increment('n', { by: 1.5 })],
    ['UNSUPPORTED_VALUE', (map) => map.set('k', undefined)],
    ['UNSUPPORTED_VALUE', (map) => map.set('k', { run() {} })],
    ['VALUE_TOO_LARGE', (map) => map.set('k', '語'.repeat(700))],
  ])('%s, and nothing is lost: %s', async (code, call) => {
    const map = mapOn(memoryStore({ maxBytes: 4096 }));
    await map.set('k', 'kept');
    await expect(call(map)).rejects.toMatchObject({ code });
    expect(await map.get('k')).toBe('kept');
  });

  test('a count that would overflow fails alone', async () => {
    const map = mapOn(memoryStore());
    const calls = [Number.MAX_SAFE_INTEGER, 1, -1].map((by) => map.increment('k', { by }));
    const results = await Promise.allSettled(calls);
    expect(results.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
    expect(await map.get('k')).toBe(Number.MAX_SAFE_INTEGER - 1);
  });
});

test('follows fake timers to the millisecond, and leaves nothing behind', async () => {
  vi.useFakeTimers();
  const store = memoryStore();
  const map = mapOn(store, { ttlMs: 1000 });
  expect(await map.increment('k')).toEqual({ count: 1, ttlMs: 1000 });
  vi.advanceTimersByTime(999);
  expect(await map.increment('k')).toEqual({ count: 2, ttlMs: 1 });
  vi.advanceTimersByTime(1);
  expect(await map.increment('k')).toEqual({ count: 1, ttlMs: 1000 });
  await map.take('k');
  expect(store.size).toBe(0);
});

test('refuses a new record in a full store, and evicts none', async () => {
  const map = mapOn(memoryStore({ maxEntries: 1 }));
  await map.increment('first');
  await expect(map.increment('second')).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
  expect((await map.increment('first')).count).toBe(2);
});

test('stores registered types, and does not take what it cannot decode', async () => {
  const types = {
    Url: { is: (value) => value instanceof URL, encode: String, decode: (text) => new URL(text) },
  };
  const store = memoryStore();
  const [knowing, ignorant] = [mapOn(store, { prefix: 'p', types }), mapOn(store, { prefix: 'p' })];
  await knowing.set('k', new URL('file:///a'));
  await expect(ignorant.take('k')).rejects.toMatchObject({ code: 'DAMAGED_RECORD' });
  expect(await knowing.take('k', { ifEquals: new URL('file:///b') })).toBeUndefined();
  expect((await knowing.take('k', { ifEquals: new URL('file:///a') })).href).toBe('file:///a');
});

test('ifEquals ignores the order of fields, and callers get copies', async () => {
  const map = mapOn(memoryStore());
  const value = { user: { id: 1, name: 'a' }, code: 'x' };
  await map.set('k', value);
  value.user.id = 2;
  (await map.get('k')).user.id = 3;
  expect(await map.take('k', { ifEquals: value })).toBeUndefined();
  expect(await map.take('k', { ifEquals: { code: 'x', user: { name: 'a', id: 1 } } })).toBeDefined();
});

describe('ifEquals', () => {
  class Tagged extends Set {
    constructor(tag) {
      super();
      this.tag = tag;
    }
  }
  const types = {
    Tagged: {
      is: (value) => value instanceof Tagged,
      encode: ({ tag }) => tag,
      decode: (tag) => new Tagged(tag),
    },
  };
  const [ab, ba] = [
    { a: 1, b: 2 },
    { b: 2, a: 1 },
  ];
  const twice = (make) => [Array(2).fill(make()), [make(), make()]];
  async function takes(stored, ifEquals) {
    const map = mapOn(memoryStore(), { types });
    await map.set('k', stored);
    return (await map.take('k', { ifEquals })) !== undefined;
  }

  test.each([
    ['the order of fields in a Set', new Set([ab]), new Set([ba])],
    ["the order of fields in a Map's key", new Map([[ab, 1]]), new Map([[ba, 1]])],
    ['the order of fields in a registered class', new Tagged(ab), new Tagged(ba)],
    ['that one Buffer is used twice', ...twice(() => Buffer.from('a'))],
    ['that one instance is used twice', ...twice(() => new Tagged(1))],
  ])('ignores %s', async (_, one, other) => {
    expect([await takes(one, other), await takes(other, one)]).toEqual([true, true]);
  });

  test('tells apart values that only look alike', async () => {
    const values = [
      ...[1, '1', 1n, null, Number.NaN, 'Array()', [], {}, new Set(), new Map(), [undefined], [null]],
      ...[[1, 2], ['1,2'], [[1], 2], new Set([1, 2]), new Set([2, 1]), new Map([[1, 2]]), { 1: 2 }],
      ...[new Date(0), new Date(1), new Date(0).toJSON(), Buffer.of(1), Buffer.of(2), Uint8Array.of(1)],
      ...[new Tagged(1), new Tagged(2), ['Tagged', 1], { type: 'Tagged', value: 1 }],
    ];
    for (const [i, one] of values.entries()) {
      for (const [j, other] of values.entries()) expect(await takes(one, other), `${i}, ${j}`).toBe(i === j);
    }
  });
});

test('a store too small for any value says what a record needs, and still counts', async () => {
  const map = mapOn(altered(memoryStore(), { local: false, maxDataBytes: 512 }));
  await expect(map.set('k', 1)).rejects.toThrow('needs 6144 more; this store holds at most 512.');
  expect((await map.increment('k')).count).toBe(1);
});

test('maps that contend in one process need no timer', async () => {
  vi.useFakeTimers();
  const store = memoryStore();
  const maps = Array.from({ length: 8 }, () => mapOn(store, { prefix: 'p' }));
  const counts = await Promise.all(maps.map(async (map) => (await map.increment('k')).count));
  expect(counts.sort()).toEqual([1, 2, 3, 4, 5, 6, 7, 8]);
});

test('a get is not overtaken by a later change', async () => {
  const inner = memoryStore();
  // As in a pool of connections, where a swap can pass a read.
  const read = (...args) => setImmediate().then(() => inner.read(...args));
  const map = mapOn(altered(inner, { local: false, read }), {
    [RUNTIME]: { ...systemRuntime, random: () => 0.5 },
  });
  await map.set('k', 1);
  expect(await Promise.all([map.get('k'), map.delete('k')])).toEqual([1, true]);
});

test("a store's failure names the key", async () => {
  const down = () => Promise.reject(new Error('down'));
  const map = mapOn(altered(memoryStore(), { read: down, swap: down }));
  await expect(map.get('k')).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE', key: 'k' });
  await expect(map.set('k', 1)).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE', key: 'k' });
});

test('close lets calls finish and refuses new ones', async () => {
  const store = memoryStore();
  const map = mapOn(store, { prefix: 'p' });
  const counting = map.increment('k');
  await map.close();
  expect(await mapOn(store, { prefix: 'p' }).get('k')).toBe(1);
  expect((await counting).count).toBe(1);
  await expect(map.get('k')).rejects.toMatchObject({ code: 'CLOSED' });
});

describe('round trips', () => {
  async function counted() {
    const store = altered(memoryStore(), { local: false });
    const spies = [vi.spyOn(store, 'read'), vi.spyOn(store, 'swap')];
    const map = mapOn(store, { [RUNTIME]: { ...systemRuntime, random: () => 0.5 } });
    await map.get('first contact');
    const tripsOf = async (work) => {
      for (const spy of spies) spy.mockClear();
      await work();
      return spies[0].mock.calls.length + spies[1].mock.calls.length;
    };
    return { map, tripsOf };
  }

  test('a thousand calls take one, on one key or on many', async () => {
    const { map, tripsOf } = await counted();
    for (const keyOf of [() => 'hot', String, String]) {
      const calls = () =>
        Promise.all(Array.from({ length: 1000 }, (_, index) => map.increment(keyOf(index))));
      expect(await tripsOf(calls)).toBe(1);
    }
    expect([await map.get('hot'), await map.get('999')]).toEqual([1000, 2]);
  });

  test('each step in the life of a record takes one', async () => {
    const { map, tripsOf } = await counted();
    expect(await tripsOf(() => map.add('k', 1))).toBe(1);
    for (const method of ['get', 'touch', 'take']) expect(await tripsOf(() => map[method]('k'))).toBe(1);
  });
});

test('gives up on a record that keeps changing', async () => {
  const inner = memoryStore();
  const swap = (swaps) => inner.read(swaps.map(({ name }) => name));
  const map = mapOn(altered(inner, { local: false, swap }), { storeTimeoutMs: 1, onError() {} });
  const pausing = vi.spyOn(performance, 'now').mockImplementation(() => pausing.mock.calls.length);
  await expect(map.increment('k')).rejects.toMatchObject({ code: 'STORE_CONTENDED', key: 'k' });
  pausing.mockRestore();
});
