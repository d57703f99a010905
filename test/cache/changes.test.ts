import { describe, expect, test } from 'vitest';
import { UNGUARDED } from '../../src/index.ts';
import { gate } from '../support/gate.ts';
import { describeStores } from '../support/stores.ts';
import { until } from '../support/until.ts';
import { cacheOn, held, inProcess, instances, intercepted, never, pair, switchable } from './helpers.ts';

const versioned = { versionOf: (row) => row.v };
const told = ({ recentlyChanged }) => recentlyChanged;

describeStores('changes', (context) => {
  test('during a write readers do not wait, and nothing is cached', async () => {
    const [a, b] = await pair(context, { staleMs: 10_000 });
    await b.getMany(['k', 'found'], (keys) => new Map(keys.map((key) => [key, 'old'])));
    const result = await a.write('k', async ({ add }) => {
      await add('found');
      await b.invalidate('k');
      for (const key of ['k', 'found']) {
        expect(await b.read(key, () => 'before')).toEqual({ value: 'before', source: 'uncached', ttlMs: 0 });
        expect(await b.get(key, () => 'after')).toBe('after');
      }
      return 'result';
    });
    expect(result).toBe('result');
    expect((await b.read('found', () => 'new')).source).toBe('filled');
  });

  test('a new tag counts as a change for replicaLagMs, and its entries outlast that', async () => {
    const [a, b] = await pair(context, { replicaLagMs: 1000 });
    const tagged = { tags: 't' };
    await a.get('first', told, tagged);
    let count = 0;
    await until('the tag to be old', async () => !(await b.get(`k${count++}`, told, tagged)));
    expect(await b.read('first', never, tagged)).toMatchObject({ value: true, source: 'hit' });
  });

  test('overlapping writes each keep their own lease', async () => {
    const [a, b] = await pair(context);
    await a.write('k', async () => {
      await Promise.all([b.write('k', () => {}), b.write('k', () => {}), a.write('k', () => {})]);
      expect((await b.inspect('k')).writeLeases).toHaveLength(1);
    });
    expect((await b.inspect('k')).writeLeases).toEqual([]);
  });

  test('a lower version never replaces a higher one, even across an invalidation', async () => {
    const [a, b] = await pair(context, versioned);
    expect(await a.set('k', { v: 5 })).toBe(true);
    expect(await b.set('k', { v: 4 })).toBe(false);
    expect(await b.get('k', never)).toEqual({ v: 5 });
    await a.invalidate('k', { version: 7n });
    expect(await b.set('k', { v: 6 })).toBe(false);
    expect(await b.read('k', () => ({ v: 6 }))).toEqual({ value: { v: 6 }, source: 'uncached', ttlMs: 0 });
    expect((await b.read('k', () => undefined)).source).toBe('uncached');
    expect((await b.read('k', () => ({ v: 7 }))).source).toBe('filled');
  });

  test('after a change without a version, set only invalidates', async () => {
    const [a, b] = await pair(context, versioned);
    await a.invalidate('k');
    expect((await b.read('k', () => ({ v: 1 }))).source).toBe('filled');
    expect(await b.set('k', { v: 2 })).toBe(false);
    expect((await b.inspect('k')).state).toBe('absent');
  });

  test('an invalidation reaches every shape, and no shape reads another', async () => {
    const [older, newer] = await instances(context, { shape: 1 }, { shape: 'two' });
    await older.get('k', () => 'old layout');
    expect(await newer.get('k', () => 'new layout')).toBe('new layout');
    expect(await newer.get('k', never)).toBe('new layout');
    await older.invalidate('k');
    expect(await newer.get('k', () => 'changed')).toBe('changed');
    expect([...older.errors, ...newer.errors]).toEqual([]);
  });

  test('a stale copy goes to readers that would wait, and only to them', async () => {
    const [a, b, strict] = await instances(context, { staleMs: 20_000 }, { staleMs: 20_000 }, {});
    await a.get('k', () => 'old');
    await a.invalidate('k');
    const slow = held('new');
    const holder = a.read('k', slow.load);
    await slow.reached;
    const waiter = strict.get('k', never);
    for (const cache of [a, b])
      expect(await cache.read('k', never)).toEqual({ value: 'old', source: 'stale', ttlMs: 0 });
    slow.open();
    expect([(await holder).value, await waiter, await b.get('k', never)]).toEqual(['new', 'new', 'new']);
  });
});

describe('write', () => {
  test("invalidates after a change that threw, and passes on the change's error", async () => {
    const cache = cacheOn(inProcess().store);
    await cache.get('k', () => 'old');
    await expect(cache.write('k', never)).rejects.toThrow('should not have run');
    expect(await cache.read('k', () => 'new')).toMatchObject({ value: 'new', source: 'filled' });
  });

  test('with the store down, rejects before the change unless told to proceed', async () => {
    const { store } = inProcess();
    const flaky = switchable(store);
    const [cache, other] = [cacheOn(flaky.store), cacheOn(store)];
    await other.get('k', () => 'old');
    flaky.state.down = true;
    await expect(cache.write('k', never)).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    expect(await cache.write('k', () => 'done', { ifUnavailable: 'proceed' })).toBe('done');
    flaky.state.down = false;
    await until('the retry', async () => (await other.inspect('k')).state === 'absent');
  });

  test('resolves once the change has succeeded, even if the store then fails', async () => {
    const flaky = switchable(inProcess().store);
    const cache = cacheOn(flaky.store);
    const change = () => {
      flaky.state.down = true;
      return 'done';
    };
    expect(await cache.write('k', change)).toBe('done');
    expect(cache.errors[0].code).toBe('STORE_UNAVAILABLE');
  });

  test('aborts its signal when the lease is lost, and takes it again', async () => {
    const { store } = inProcess();
    const cache = cacheOn(store, { leaseMs: 900 });
    await cache.write('k', async ({ signal }) => {
      const [{ stamp }] = await store.read(['p:c#k']);
      await store.swap([{ name: 'p:c#k', expected: stamp, draft: undefined }]);
      await until('the loss to be noticed', () => signal.aborted);
      expect(signal.reason.code).toBe('LEASE_LOST');
      expect((await cache.read('k', () => 1)).source).toBe('uncached');
    });
  });

  test('a read after the commit does not join a load from before it', async () => {
    const cache = cacheOn(inProcess().store);
    await cache.write('k', async () => {
      const slow = held('before');
      const early = cache.get('k', slow.load);
      await slow.reached;
      const late = [cache.get('k', () => 'after'), cache.get('k', never)];
      expect(await Promise.all(late)).toEqual(['after', 'after']);
      slow.open();
      await early;
    });
  });

  test('add after the end is refused', async () => {
    const add = await cacheOn(inProcess().store).write([], (context) => context.add);
    await expect(add('k')).rejects.toThrow('after its write had ended');
  });
});

describe('set', () => {
  test('needs versionOf, and leaves nothing behind without it', async () => {
    const { store } = inProcess();
    await expect(cacheOn(store).set('k', { v: 1 })).rejects.toMatchObject({ option: 'versionOf' });
    await expect(cacheOn(store, versioned).set('k', { v: '1' })).rejects.toMatchObject({
      option: 'versionOf',
    });
    expect(store.size).toBe(0);
  });

  test('only invalidates during a write, and after a clear that found no record', async () => {
    const cache = cacheOn(inProcess().store, versioned);
    expect(await cache.write('k', () => cache.set('k', { v: 1 }))).toBe(false);
    await cache.clear();
    expect(await cache.set('untouched', { v: 1 })).toBe(false);
  });

  test('loses to a clear that comes between its look and its swap', async () => {
    const { store } = inProcess();
    const beforeSwap = gate();
    const setter = cacheOn(
      intercepted(store, (method, _, send) => (method === 'swap' ? beforeSwap.wait().then(send) : send())),
      versioned,
    );
    const stored = setter.set('k', { v: 1 });
    await beforeSwap.reached;
    await cacheOn(store, versioned).clear();
    beforeSwap.open();
    expect(await stored).toBe(false);
  });

  test('keeps the tags of what it replaces, takes its own, and doubts a tag just invalidated', async () => {
    const cache = cacheOn(inProcess().store, versioned);
    await cache.get('k', () => ({ v: 1 }), { tags: 'old' });
    expect(await cache.set('k', { v: 2 }, { tags: 'own' })).toBe(true);
    expect((await cache.inspect('k')).tags).toEqual(['own', 'old']);
    await cache.invalidateTags('own');
    expect((await cache.inspect('k')).state).toBe('invalid');
    expect(await cache.set('other', { v: 1 }, { tags: 'own' })).toBe(false);
  });

  test('a process without versionOf keeps the floor, caches nothing under it, and says so', async () => {
    const [careful, careless] = await instances(inProcess(), versioned, {});
    await careful.set('k', { v: 5 });
    await careless.invalidate('k');
    expect((await careless.read('k', () => ({ v: 4 }))).source).toBe('uncached');
    expect(await careful.set('k', { v: 6 })).toBe(false);
    expect(careless.errors[0]).toMatchObject({ code: 'OPTION_MISMATCH', option: 'versionOf' });
  });

  test('does not replace a value whose version it cannot know', async () => {
    const [careful, careless] = await instances(inProcess(), versioned, {});
    await careless.get('k', () => ({ v: 9 }));
    expect(await careful.set('k', { v: 6 })).toBe(false);
    expect(careful.errors[0]).toMatchObject({ code: 'OPTION_MISMATCH' });
    await careful.get('no row', () => undefined);
    expect(await careful.set('no row', { v: 1 })).toBe(true);
  });
});

describe('replicaLagMs', () => {
  const lagging = { replicaLagMs: 60_000 };

  test.each([
    ['invalidate', (cache) => cache.invalidate('k')],
    ['write', (cache) => cache.write('k', () => {})],
    ['clear', (cache) => cache.clear()],
  ])('after %s of an absent key, the loader is told', async (_, change) => {
    const [a, b] = await pair(inProcess(), lagging);
    expect(await b.get('untouched', told)).toBe(false);
    await change(a);
    expect(await b.get('k', told)).toBe(true);
  });

  test('a new tag counts as a change', async () => {
    const cache = cacheOn(inProcess().store, lagging);
    expect(await cache.get('a', told, { tags: 't' })).toBe(true);
    const asksAfter = (context) => context.dependsOn('u').then(() => context.recentlyChanged);
    expect(await cache.read('b', asksAfter)).toMatchObject({ value: true, source: 'filled' });
  });

  test('a load that chose the replica before it found a new tag is not cached', async () => {
    const cache = cacheOn(inProcess().store, lagging);
    const asksBefore = ({ recentlyChanged, dependsOn }) => dependsOn('t').then(() => recentlyChanged);
    expect(await cache.read('k', asksBefore)).toMatchObject({ value: false, source: 'uncached' });
  });

  test('a process without it keeps the marker, follows it, and says so', async () => {
    const { store } = inProcess();
    const [careful, careless] = [cacheOn(store, lagging), cacheOn(store)];
    await careful.invalidate('k');
    await careless.invalidate('k');
    const [{ wrote }] = await store.swap([{ name: 'p:c#k', expected: UNGUARDED, draft: undefined }]);
    expect(wrote).toBe(false);
    expect(await careless.get('k', told)).toBe(true);
    expect(careless.errors[0]).toMatchObject({ code: 'OPTION_MISMATCH', option: 'replicaLagMs' });
  });
});
