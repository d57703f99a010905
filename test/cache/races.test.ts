import { describe, expect, test } from 'vitest';
import { describeStores, uniquePrefix } from '../support/stores.ts';
import { until } from '../support/until.ts';
import { afterReads, cacheOn, counted, held, never, pair } from './helpers.ts';

describeStores('races', (context) => {
  test('a slow read of the old price goes to its own caller, and is not cached', async () => {
    const options = {
      ttlMs: 60_000,
      leaseMs: 5000,
      maxLoadMs: undefined,
      pollMs: 50,
      waitMs: 2000,
      staleMs: 10_000,
    };
    const [a, b] = await pair(context, options);
    const slow = held(500);
    const slowRead = a.read('price', slow.load);
    await slow.reached;
    await b.invalidate('price');
    slow.open();
    expect(await slowRead).toEqual({ value: 500, source: 'lost', ttlMs: 0 });
    expect(await b.read('price', () => 450)).toMatchObject({ value: 450, source: 'filled' });
    expect(await a.read('price', never)).toMatchObject({ value: 450, source: 'hit' });
    expect(a.stats().refusedFills).toBe(1);
  });

  const ways = {
    key: (cache) => cache.invalidate('k'),
    tag: (cache) => cache.invalidateTags('t'),
    write: (cache) => cache.write('k', () => {}),
    ...(context.hasScan && { clear: (cache) => cache.clear() }),
  };
  describe.each(Object.keys(ways))('an invalidation by %s during a load', (way) => {
    test.each([
      ['here', 'old'],
      ['here', 'new'],
      ['elsewhere', 'old'],
      ['elsewhere', 'new'],
    ])('made %s, with the %s load ending first, leaves only the new value', async (where, first) => {
      const [a, b] = await pair(context);
      const [older, newer] = [held('v1'), held('v2')];
      const oldRead = a.read('k', older.load, { tags: 't' });
      await older.reached;
      await ways[way](where === 'here' ? a : b);
      const newRead = a.read('k', newer.load, { tags: 't' });
      await newer.reached;
      for (const side of first === 'old' ? [older, newer] : [newer, older]) {
        side.open();
        await (side === older ? oldRead : newRead);
      }
      expect(await oldRead).toMatchObject({ value: 'v1', source: 'lost', ttlMs: 0 });
      expect(await newRead).toMatchObject({ value: 'v2', source: 'filled' });
      expect(await b.get('k', never)).toBe('v2');
    });
  });

  test('a set during a load wins over it', async () => {
    const [a, b] = await pair(context, { versionOf: (row) => row.v });
    const slow = held({ v: 1 });
    const oldRead = a.read('k', slow.load);
    await slow.reached;
    expect(await b.set('k', { v: 2 })).toBe(true);
    expect(await a.get('k', never)).toEqual({ v: 2 });
    slow.open();
    expect((await oldRead).source).toBe('lost');
    expect(await a.get('k', never)).toEqual({ v: 2 });
  });

  test('a herd on several instances loads once', async () => {
    const prefix = uniquePrefix();
    const stores = await Promise.all([1, 2, 3, 4].map(async () => counted(await context.open())));
    const caches = stores.map(({ store }) => cacheOn(store, { prefix }));
    const slow = held({ n: 1 });
    const looked = stores.map(({ counts }) => afterReads(counts));
    const reads = caches.flatMap((cache) => Array.from({ length: 25 }, () => cache.read('k', slow.load)));
    await Promise.all(looked);
    slow.open();
    const results = await Promise.all(reads);
    expect(slow.calls()).toBe(1);
    expect(results.filter(({ source }) => source === 'filled')).toHaveLength(1);
    expect(results.filter(({ source }) => source === 'shared')).toHaveLength(99);
    expect(new Set(results.map(({ value }) => value)).size).toBe(100);
  });

  test('a load that outlives a fixed lease caches nothing, and a waiter takes over', async () => {
    const prefix = uniquePrefix();
    const a = cacheOn(await context.open(), { prefix, leaseMs: 300, maxLoadMs: undefined });
    const b = cacheOn(await context.open(), { prefix });
    const slow = held(500);
    const slowRead = a.read('price', slow.load);
    await slow.reached;
    expect(await b.read('price', () => 450)).toMatchObject({ value: 450, source: 'filled' });
    slow.open();
    expect(await slowRead).toMatchObject({ value: 500, source: 'lost' });
    expect(await a.get('price', never)).toBe(450);
  });

  test('a lease is renewed while its load runs', async () => {
    const { store, counts } = counted(await context.open());
    const cache = cacheOn(store, { prefix: uniquePrefix(), leaseMs: 1200 });
    const slow = held('v');
    const read = cache.read('k', slow.load);
    await until('four renewals, which outlast the first lease', () => counts.swap >= 4);
    slow.open();
    expect((await read).source).toBe('filled');
  });

  if (context.hasBus) {
    test.each(['fill', 'failure', 'invalidation'])('a waiter is woken by push on a %s', async (ending) => {
      const prefix = uniquePrefix();
      const a = cacheOn(await context.open(), { prefix, leaseMs: 600_000, maxLoadMs: undefined });
      const { store, counts } = counted(await context.open());
      const b = cacheOn(store, { prefix, pollMs: 600_000, waitMs: 600_000 });
      const slow = held('a');
      const holder = a
        .get('k', async () => ((await slow.load()) && ending === 'failure' ? never() : 'a'))
        .catch(() => {});
      await slow.reached;
      const waiter = b.get('k', () => 'b');
      await until(
        'the waiter to ask for a wake-up, and look again',
        () => counts.swap >= 1 && counts.read >= 2,
      );
      if (ending === 'invalidation') await a.invalidate('k');
      else slow.open();
      expect(await waiter).toBe(ending === 'fill' ? 'a' : 'b');
      slow.open();
      await holder;
    });
  }
});
