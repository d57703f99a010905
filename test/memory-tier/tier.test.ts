import { AsyncLocalStorage } from 'node:async_hooks';
import { inspect } from 'node:util';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { LeaseCache } from '../../src/index.ts';
import { cacheOn, inProcess, instances, intercepted, never, pair, warm } from '../cache/helpers.ts';
import { gate } from '../support/gate.ts';
import { describeStores, uniquePrefix } from '../support/stores.ts';

const memory = { memory: true };

describeStores(
  'the memory tier',
  (context) => {
    test.each([
      ['invalidate', (cache) => cache.invalidate('k')],
      ['invalidateTags', (cache) => cache.invalidateTags('t')],
      ['clear', (cache) => cache.clear()],
      ['write', (cache) => cache.write('k', () => {})],
      ['set', (cache, v) => cache.set('k', { v })],
    ])('never gives the old value after %s has returned, here or elsewhere', async (_, change) => {
      const [a, b] = await pair(context, { ...memory, versionOf: (row) => row.v });
      for (let v = 1; v <= 5; v++) {
        await Promise.all([a, b].map((cache) => warm(cache, 'k', { v }, { tags: 't' })));
        await change(a, v + 1);
        const reads = [b, a].map((cache) => cache.get('k', () => ({ v: v + 1 }), { tags: 't' }));
        expect(await Promise.all(reads)).toEqual([{ v: v + 1 }, { v: v + 1 }]);
      }
    });

    test('is empty before a change starts', async () => {
      const [a, b] = await pair(context, memory);
      await warm(b, 'k', 'old');
      expect(await a.write('k', () => b.get('k', () => 'new'))).toBe('new');
    });

    test('refuses a reply that an invalidation overtook', async () => {
      const prefix = uniquePrefix();
      let reply: ReturnType<typeof gate> | undefined;
      const slowReplies = intercepted(await context.open(), async (_, __, send) => {
        const result = await send();
        await reply?.wait();
        return result;
      });
      const [reader, writer] = [slowReplies, await context.open()].map((store) =>
        cacheOn(store, { prefix, ...memory }),
      );
      await warm(reader, 'other', 1);
      await writer.get('k', () => 'old');
      reply = gate();
      const overtaken = reader.get('k', never);
      await reply.reached;
      await writer.invalidate('k');
      reply.open();
      expect(await overtaken).toBe('old');
      expect(await reader.get('k', () => 'new')).toBe('new');
    });

    test('stays warm while other keys and tags are invalidated', async () => {
      const [a, b] = await pair(context, memory);
      await a.invalidate('other');
      await warm(b, 'k', 'v', { tags: 'mine' });
      const sources = [];
      for (let round = 0; round < 200; round++) {
        await Promise.all([a.invalidate(`other${round}`), a.invalidateTags('theirs')]);
        sources.push((await b.read('k', never)).source);
      }
      // A starved process lets its read lease lapse, and rightly asks the store meanwhile.
      expect(sources.filter((source) => source === 'memory').length).toBeGreaterThan(190);
    });

    test('is waited for by a process that has none, which reports the mismatch unless it only writes', async () => {
      const [reader, writer, unaware] = await instances(context, memory, { memory: { maxEntries: 0 } }, {});
      for (const [index, cache] of [writer, unaware].entries()) {
        await warm(reader, 'k', index);
        await cache.invalidate('k');
        expect(await reader.get('k', () => index + 1)).toBe(index + 1);
      }
      expect([writer.errors, unaware.errors]).toMatchObject([
        [],
        [{ code: 'OPTION_MISMATCH', option: 'memory' }],
      ]);
    });

    test('a clean close takes the member off the list', async () => {
      const prefix = uniquePrefix();
      const store = await context.open();
      const cache = cacheOn(store, { prefix, ...memory });
      await warm(cache, 'k', 1);
      const members = async () => (await store.bus.announce(`${prefix}:g#members`, '{}', true)).members;
      expect(await members()).toHaveLength(1);
      await cache.close();
      expect(await members()).toEqual([]);
    });
  },
  ({ hasBus }) => hasBus,
);

test('only hits enter', async () => {
  const cache = new LeaseCache({ ttlMs: 60_000, memory: true, versionOf: (row) => row.v });
  const sources = async (key) => [
    (await cache.read(key, () => ({ v: 1 }))).source,
    (await cache.read(key, never)).source,
  ];
  expect(await sources('filled')).toEqual(['filled', 'hit']);
  await cache.set('set', { v: 1 });
  expect(await sources('set')).toEqual(['hit', 'memory']);
  expect(await cache.getMany(['set', 'filled'], never)).toEqual([{ v: 1 }, { v: 1 }]);
  expect(cache.stats().sources.memory).toBe(3);
  await cache.close();
});

test('a copy that lacks a tag of its reader is not served', async () => {
  const cache = cacheOn(inProcess().store, memory);
  await warm(cache, 'k', 'untagged');
  expect(await cache.get('k', () => 'tagged', { tags: 't' })).toBe('tagged');
});

test.each([{ maxEntries: 3 }, { maxBytes: 4000 }])('is bounded by %o', async (limits) => {
  const cache = cacheOn(inProcess().store, { memory: limits });
  const keys = ['a', 'b', 'c', 'd', 'e'];
  for (const key of keys) await warm(cache, key, 'x'.repeat(1000));
  const reads = await Promise.all(keys.map((key) => cache.read(key, never)));
  expect(reads.map(({ source }) => source)).toEqual(['hit', 'hit', 'memory', 'memory', 'memory']);
});

test("neither its copies nor its renewals keep their first reader's async context", async () => {
  const request = new AsyncLocalStorage();
  const { store } = inProcess();
  const renew = store.bus.renew.bind(store.bus);
  const renewedIn = [];
  store.bus.renew = (...args) => {
    renewedIn.push(request.getStore());
    return renew(...args);
  };
  const cache = cacheOn(store, memory);
  await request.run('first request', () => warm(cache, 'k', 1));
  expect(new Set(renewedIn)).toEqual(new Set([undefined]));
  expect(inspect(cache.get('k', never))).not.toContain('first request');
});

describe('values', () => {
  test('a registered subclass of Array keeps its own fields', async () => {
    class Page extends Array {
      total = 0;
    }
    const decode = ([rows, total]) => Object.assign(Page.from(rows), { total });
    const types = {
      Page: { is: (value) => value instanceof Page, encode: (page) => [[...page], page.total], decode },
    };
    const cache = cacheOn(inProcess().store, { ...memory, types });
    await warm(cache, 'k', decode([[new Date(1)], 42]));
    expect((await cache.get('k', never)).total).toBe(42);
  });

  test.each([
    ['plain', () => ({ list: [{ n: 1 }] }), () => {}],
    ['with dates', () => ({ list: [{ n: 1, at: new Date(1) }] }), (value) => value.list[0].at.setTime(9)],
    ['with bytes', () => ({ list: [{ n: 1 }], bytes: Buffer.from([1]) }), (value) => value.bytes.fill(9)],
    ['with a map', () => ({ list: [{ n: 1 }], map: new Map([[1, 2]]) }), (value) => value.map.clear()],
  ])('%s: frozen from every source, and the rest copied', async (_, make, spoil) => {
    const cache = cacheOn(inProcess().store, memory);
    const own = make();
    for (const source of ['filled', 'hit', 'memory', 'memory']) {
      const read = await cache.read('k', () => own);
      expect(read).toMatchObject({ source, value: make() });
      expect([read.value, read.value.list, read.value.list[0]].every(Object.isFrozen)).toBe(true);
      spoil(read.value);
    }
    expect(Object.isFrozen(own)).toBe(false);
  });
});

describe('time', () => {
  afterEach(() => vi.useRealTimers());

  test('a copy lives no longer than the value in the store', async () => {
    vi.useFakeTimers();
    const cache = cacheOn(inProcess().store, { ...memory, ttlMs: 5000, jitterMs: 0 });
    await cache.get('k', () => 'old');
    await vi.advanceTimersByTimeAsync(4950);
    await cache.get('k', never);
    expect(await cache.read('k', never)).toEqual({ value: 'old', source: 'memory', ttlMs: 50 });
    await vi.advanceTimersByTimeAsync(50);
    expect(await cache.get('k', () => 'new')).toBe('new');
  });

  test('nothing is served after a sleep that only the wall clock saw', async () => {
    vi.useFakeTimers();
    const cache = cacheOn(inProcess().store, memory);
    for (const _ of [1, 2]) await cache.get('k', () => 'v');
    expect((await cache.read('k', never)).source).toBe('memory');
    vi.setSystemTime(Date.now() + 1000);
    expect((await cache.read('k', never)).source).toBe('hit');
  });
});
