import { expect, test, vi } from 'vitest';
import { LeaseCache, LeaseKitError, memoryStore } from '../../src/index.ts';
import { cacheOn, counted, intercepted, never, switchable } from './helpers.ts';

const shared = new Proxy(memoryStore(), {
  get: (store, name) => (name === 'local' || name === 'bus' ? undefined : store[name]),
});

test.each([
  [{ ttlMs: undefined }, 'ttlMs', 'is required'],
  ...[123.45, 0.4, 0, -1, Number.NaN, Number.POSITIVE_INFINITY].map((ttlMs) => [
    { ttlMs },
    'ttlMs',
    'whole number',
  ]),
  [{ ttlMs: '10' }, 'ttlMs', 'not a string'],
  [{ ttl: 10 }, 'ttl', 'Did you mean ttlMs?'],
  [{ connection: undefined }, 'connection', 'leave the key out'],
  [{ store: undefined }, 'store', 'leave the key out'],
  [{ connection: 'redis://user:secret@127.0.0.1:1' }, 'connection', 'not a URL'],
  [{ connection: Promise.resolve() }, 'connection', 'Await it'],
  [{ connection: memoryStore() }, 'connection', 'Pass it as store'],
  [{ store: shared }, 'prefix', 'is required'],
  [{ prefix: '' }, 'prefix', '1 to 100'],
  [{ store: shared, prefix: 'p', memory: true }, 'memory', 'no publish and subscribe'],
  [{ memory: 'yes' }, 'memory', 'true, false'],
  [{ memory: { max: 5 } }, 'max', 'maxEntries'],
  [{ leaseMs: 5000, maxLoadMs: 1000 }, 'maxLoadMs', 'below leaseMs'],
  [{ minLoadIntervalMs: 5000, waitMs: 1000 }, 'waitMs', 'below minLoadIntervalMs'],
  [{ waitMs: 2 ** 31 }, 'waitMs', 'whole number'],
  [{ maxConcurrentLoads: 0 }, 'maxConcurrentLoads', 'from 1'],
  [{ versionOf: 'version' }, 'versionOf', 'function'],
  [{ types: { Money: {} } }, 'types', 'Money'],
  [{ shape: {} }, 'shape', 'string'],
])('the constructor refuses %o', (options, option, hint) => {
  let error: LeaseKitError;
  try {
    new LeaseCache({ ttlMs: 1000, ...options });
  } catch (thrown) {
    error = thrown;
  }
  expect(error).toBeInstanceOf(LeaseKitError);
  expect(error).toMatchObject({ code: 'INVALID_OPTION', option, message: expect.stringContaining(hint) });
  expect(error.message).not.toContain('secret');
});

test.each([
  ['an empty key', (cache) => cache.get('', never), 'non-empty string'],
  ['a number as key', (cache) => cache.get(42, never), 'got 42'],
  ['a key that is too long', (cache) => cache.get('x'.repeat(16_385), never), 'at most 16384'],
  ['a promise as loader', (cache) => cache.get('k', Promise.resolve(1)), 'must be a function'],
  ['a number as options', (cache) => cache.get('k', never, 5000), 'must be an object'],
  ['a misspelt option', (cache) => cache.get('k', never, { ttl: 5 }), 'ttlMs?'],
  ['a lifetime of 0', (cache) => cache.get('k', never, { ttlMs: 0 }), 'ttlMs'],
  [
    'too many tags',
    (cache) => cache.get('k', never, { tags: Array.from({ length: 65 }, (_, i) => `t${i}`) }),
    'at most 64',
  ],
  [
    'an aborted signal',
    (cache) => cache.get('k', never, { signal: AbortSignal.abort(new Error('gone')) }),
    'gone',
  ],
  ['one key to getMany', (cache) => cache.getMany('k', never), 'array of keys'],
  [
    'a bad tag for a later key',
    (cache) => cache.getMany(['a', 'b'], never, { tags: (key) => (key === 'a' ? 't' : 5) }),
    'tag',
  ],
  ['a bad key among others', (cache) => cache.invalidate(['a', undefined]), 'got undefined'],
  ['a version without versionOf', (cache) => cache.invalidate('k', { version: 1 }), 'needs versionOf'],
  ['an unknown ifUnavailable', (cache) => cache.write('k', never, { ifUnavailable: 'ignore' }), "'proceed'"],
])('%s is refused before any I/O', async (_, call, hint) => {
  const { store, counts } = counted(memoryStore());
  const cache = cacheOn(store);
  await expect(call(cache)).rejects.toThrow(hint);
  await cache.close();
  expect(counts).toEqual({ read: 0, swap: 0, scan: 0 });
});

test('stats count each read once, under its source', async () => {
  const cache = cacheOn(memoryStore());
  await Promise.all([cache.get('a', () => 1), cache.get('a', never)]);
  await cache.getMany(['a', 'b', 'c'], () => new Map());
  const { sources, ...totals } = cache.stats();
  expect(Object.entries(sources).filter(([, count]) => count > 0)).toEqual([
    ['hit', 1],
    ['filled', 3],
    ['shared', 1],
  ]);
  expect(totals).toEqual({ loads: 2, loadsSaved: 1, refusedFills: 0, errors: 0 });
});

test('an outage raises one warning by default', async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const flaky = switchable(memoryStore());
  const cache = cacheOn(flaky.store, { onError: undefined });
  flaky.state.down = true;
  for (const key of ['a', 'b', 'c']) await cache.get(key, () => 1);
  expect([warn.mock.calls.length, cache.stats().errors]).toEqual([1, 3]);
  warn.mockRestore();
});

test.each([never, async () => never()])('an onError that throws fails nothing', async (onError) => {
  const cache = cacheOn(intercepted(memoryStore(), never), { onError });
  expect(await cache.read('k', () => 1)).toEqual({ value: 1, source: 'unavailable', ttlMs: 0 });
});
