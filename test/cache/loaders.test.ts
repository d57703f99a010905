import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, test } from 'vitest';
import { StoreError } from '../../src/index.ts';
import { gate } from '../support/gate.ts';
import { lazyQueries } from '../support/lazy.ts';
import { until } from '../support/until.ts';
import { afterReads, cacheOn, counted, held, inProcess, intercepted, never, pair } from './helpers.ts';

const code = (code: string) => expect.objectContaining({ code });

describe('every way that a load ends frees its lease', () => {
  const failure = new Error('no');
  test.each([
    ['a synchronous throw', never, {}],
    ['a rejection', () => Promise.reject(failure), {}],
    ['a value that cannot be stored', () => ({ f() {} }), {}],
    ['a lifetime of 0', () => 1, { ttlMs: () => 0 }],
    ['a lifetime function that throws', () => 1, { ttlMs: never }],
    ['too many tags found', ({ dependsOn }) => dependsOn(Array.from({ length: 65 }, (_, i) => `t${i}`)), {}],
    [
      'too many tags in all, swallowed',
      ({ dependsOn }) => dependsOn(Array.from({ length: 64 }, (_, i) => `t${i}`)).catch(() => {}),
      { tags: 'first' },
    ],
  ])('%s', async (_, load, options) => {
    const [a, b] = await pair(inProcess());
    await a.get('k', load, options).catch(() => {});
    expect(await b.inspect('k')).toMatchObject({ state: 'absent', lease: undefined });
  });

  test('close', async () => {
    const [a, b] = await pair(inProcess());
    const slow = held(1);
    const read = a.read('k', slow.load);
    await slow.reached;
    await a.close();
    expect((await b.inspect('k')).lease).toBeUndefined();
    slow.open();
    expect(await read).toMatchObject({ value: 1, source: 'lost' });
    await expect(a.get('k', never)).rejects.toEqual(code('CLOSED'));
  });

  test('close while the grant is on its way', async () => {
    const [a, b] = await pair(inProcess());
    const slow = held(1);
    const read = a.get('k', slow.load);
    await a.close();
    expect((await b.inspect('k')).lease).toBeUndefined();
    slow.open();
    expect(await read).toBe(1);
  });
});

test("a loader's error reaches everybody who shared the load, untouched", async () => {
  const cache = cacheOn(inProcess().store);
  const error = new StoreError('STORE_TIMEOUT', 'of a nested call');
  let calls = 0;
  const load = async () => {
    calls++;
    await until('the others to join', () => true);
    throw error;
  };
  const results = await Promise.allSettled([1, 2, 3].map(() => cache.get('k', load)));
  for (const result of results) expect(result.reason).toBe(error);
  expect(calls).toBe(1);
  expect(cache.errors).toEqual([]);
});

test("each loader runs in its own caller's async context", async () => {
  const cache = cacheOn(inProcess().store, { maxConcurrentLoads: 1 });
  const storage = new AsyncLocalStorage();
  const one = (id) => storage.run(id, () => cache.get(id, () => storage.getStore()));
  const many = (id) => storage.run(id, () => cache.getMany([id], () => new Map([[id, storage.getStore()]])));
  expect(await Promise.all([one('a'), many('b'), one('c'), many('d')])).toEqual(['a', ['b'], 'c', ['d']]);
});

describe('aborting', () => {
  test('the first of two callers does not fail the second', async () => {
    const { store, counts } = counted(inProcess().store);
    const cache = cacheOn(store);
    const abort = new AbortController();
    const slow = held('v');
    let loaderSignal: AbortSignal;
    const load = ({ signal }) => {
      loaderSignal = signal;
      return slow.load();
    };
    const first = cache.get('k', load, { signal: abort.signal });
    await slow.reached;
    const joined = afterReads(counts);
    const second = cache.read('k', never);
    await joined;
    abort.abort('enough');
    await expect(first).rejects.toBe('enough');
    expect(loaderSignal.aborted).toBe(false);
    slow.open();
    expect(await second).toMatchObject({ value: 'v', source: 'shared' });
    expect(cache.stats().sources).toMatchObject({ filled: 0, shared: 1 });
  });

  test('the last caller aborts the loader and frees the lease', async () => {
    const [a, b] = await pair(inProcess());
    const abort = new AbortController();
    const started = gate();
    let loaderSignal: AbortSignal;
    const load = ({ signal }) => {
      loaderSignal = signal;
      return started.wait();
    };
    const read = a.get('k', load, { signal: abort.signal });
    await started.reached;
    abort.abort('enough');
    await expect(read).rejects.toBe('enough');
    expect(loaderSignal.reason).toBe('enough');
    expect(await b.read('k', () => 2)).toMatchObject({ value: 2, source: 'filled' });
  });

  test('before the grant arrives loads nothing and leaves no lease', async () => {
    const [a, b] = await pair(inProcess());
    const abort = new AbortController();
    const read = a.get('k', never, { signal: abort.signal });
    abort.abort('enough');
    await expect(read).rejects.toBe('enough');
    expect((await b.read('k', () => 2)).source).toBe('filled');
    expect(a.stats().loads).toBe(0);
  });

  test("before the grant arrives leaves it to the batch's other reader", async () => {
    const cache = cacheOn(inProcess().store);
    const abort = new AbortController();
    const reads = [cache.get('k', never, { signal: abort.signal }).catch(String), cache.read('k', () => 2)];
    abort.abort('enough');
    expect(await Promise.all(reads)).toMatchObject(['enough', { source: 'filled' }]);
  });
});

describe('waiting', () => {
  test.each(['this instance', 'another'])('for a load in %s ends after waitMs', async (where) => {
    const [a, b] = await pair(inProcess(), { waitMs: 30 });
    const slow = held('slow');
    const holder = a.read('k', slow.load);
    await slow.reached;
    expect(await (where === 'another' ? b : a).read('k', () => 'own')).toEqual({
      value: 'own',
      source: 'timeout',
      ttlMs: 0,
    });
    slow.open();
    expect((await holder).source).toBe('filled');
  });

  test('ends after two revoked leases', async () => {
    const { store } = inProcess();
    const rival = cacheOn(store);
    let leases = 0;
    // Before each of the waiter's looks, the lease is revoked and the rival takes the next.
    const waiter = cacheOn(
      intercepted(store, async (method, _, send) => {
        if (method === 'read') {
          await rival.invalidate('k');
          const hung = held(0);
          void rival.get('k', hung.load);
          await hung.reached;
          leases++;
        }
        return send();
      }),
    );
    expect(await waiter.read('k', () => 'own')).toMatchObject({ value: 'own', source: 'uncached' });
    expect(leases).toBe(3);
  });
});

describe('cycles', () => {
  test('a loader that reads its own key', async () => {
    const cache = cacheOn(inProcess().store);
    const load = async () => {
      await cache.invalidate('x');
      return cache.get('x', load);
    };
    await expect(cache.get('x', load)).rejects.toThrow('"x" → "x"');
    expect((await cache.inspect('x')).lease).toBeUndefined();
  });

  test.each(Object.entries(lazyQueries))(
    'from a lazy %s, whose other reads do not queue behind it',
    async (_, lazy) => {
      const cache = cacheOn(inProcess().store, { maxConcurrentLoads: 1, waitMs: 600_000 });
      await expect(cache.get('x', () => lazy(() => cache.get('x', never)))).rejects.toThrow('"x" → "x"');
      expect(await cache.get('x', () => lazy(() => cache.get('y', () => 1)))).toBe(1);
    },
  );

  test('through another key', async () => {
    const cache = cacheOn(inProcess().store);
    const error = await cache
      .get('x', () => cache.get('y', () => cache.get('x', never)))
      .catch((error) => error);
    expect(error).toMatchObject({
      code: 'CYCLE',
      key: 'x',
      message: expect.stringContaining('"x" → "y" → "x"'),
    });
  });

  test('between two loads that began apart', async () => {
    const cache = cacheOn(inProcess().store, { waitMs: 600_000 });
    const both = gate();
    const needing = (key) => () => both.wait().then(() => cache.get(key, never));
    const reads = Promise.allSettled([cache.get('x', needing('y')), cache.get('y', needing('x'))]);
    await both.reached;
    both.open();
    expect((await reads).map(({ reason }) => reason.code)).toEqual(['CYCLE', 'CYCLE']);
  });

  test('across instances end by waitMs, though the leases are renewed', async () => {
    const [a, b] = await pair(inProcess(), { waitMs: 50 });
    const both = gate();
    const loader = (cache, other, own) => () =>
      both.wait().then(() => cache.get(other, loader(cache, own, other)));
    const reads = Promise.allSettled([a.get('x', loader(a, 'y', 'x')), b.get('y', loader(b, 'x', 'y'))]);
    await both.reached;
    both.open();
    expect((await reads).map(({ reason }) => reason.code)).toEqual(['CYCLE', 'CYCLE']);
  });

  test('unrelated nesting, the same key of another cache, and work that outlives its loader are none', async () => {
    const [cache, other] = [cacheOn(inProcess().store), cacheOn(inProcess().store)];
    const later = gate();
    let afterwards: Promise<unknown>;
    const value = await cache.get('x', async () => {
      afterwards = later.wait().then(() => cache.get('x', never));
      return (await cache.get('y', () => 1)) + (await other.get('x', () => 2));
    });
    later.open();
    expect([value, await afterwards]).toEqual([3, 3]);
  });
});

describe('maxConcurrentLoads', () => {
  test('bounds the loads at once, and runs them all', async () => {
    const cache = cacheOn(inProcess().store, { maxConcurrentLoads: 3 });
    let running = 0;
    let peak = 0;
    const load = async ({ key }) => {
      peak = Math.max(peak, ++running);
      await new Promise(setImmediate);
      running--;
      return key;
    };
    const keys = Array.from({ length: 40 }, (_, index) => `k${index}`);
    expect(await Promise.all(keys.map((key) => cache.get(key, load)))).toEqual(keys);
    expect(peak).toBe(3);
  });

  test('does not hang a loader that reads other keys, even one that is queued behind it', async () => {
    const cache = cacheOn(inProcess().store, { maxConcurrentLoads: 1, waitMs: 600_000 });
    const outer = cache.get('x', () =>
      Promise.all([cache.get('queued', never), cache.get('y', () => 1), cache.get('z', () => 2)]),
    );
    const queued = cache.get('queued', () => 0);
    expect([await outer, await queued]).toEqual([[0, 1, 2], 0]);
  });

  test('a load that finds no place in time is refused', async () => {
    const cache = cacheOn(inProcess().store, {
      maxConcurrentLoads: 1,
      waitMs: 20,
      leaseMs: 20,
      maxLoadMs: 20,
    });
    const slow = held(1);
    const first = cache.get('a', slow.load);
    await expect(cache.get('b', never)).rejects.toEqual(code('OVERLOADED'));
    slow.open();
    await first;
    expect(await cache.get('b', () => 2)).toBe(2);
  });
});
