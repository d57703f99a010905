import { describe, expect, test } from 'vitest';
import { gate } from '../support/gate.ts';
import { describeStores, uniquePrefix } from '../support/stores.ts';
import { until } from '../support/until.ts';
import {
  afterReads,
  cacheOn,
  counted,
  held,
  inProcess,
  intercepted,
  never,
  switchable,
  warm,
} from './helpers.ts';

const memory = { memory: true };
const tagged = { tags: 'product' };

describeStores(
  'a loader that reads another key of its prefix',
  (context) => {
    const get = (cache) => cache.get('price', () => 450, tagged);
    const getMany = async (cache) => (await cache.getMany(['price'], () => new Map([['price', 450]])))[0];

    test.each([
      ['get', get],
      ['getMany', getMany],
      ["another cache's loader", (cache) => cacheOn(inProcess().store).get('k', () => get(cache))],
    ])('by %s gets no copy that the store has already dropped', async (_, readPrice) => {
      const prefix = uniquePrefix();
      const unannounced = gate();
      const slowToHear = intercepted(await context.open(), async (method, _, send) => {
        const reply = await send();
        if (method === 'swap') await unannounced.wait();
        return reply;
      });
      const writer = cacheOn(slowToHear, { prefix, ...memory });
      const reader = cacheOn(await context.open(), { prefix, ...memory });
      await warm(reader, 'price', 500, tagged);

      const invalidated = writer.invalidateTags('product');
      await unannounced.reached;
      await reader.get('page', () => readPrice(reader), tagged);
      unannounced.open();
      await invalidated;
      expect(await reader.get('page', never, tagged)).toBe(450);
    });
  },
  ({ hasBus }) => hasBus,
);

test("a loader still reads another prefix's keys from memory", async () => {
  const { store } = inProcess();
  const [flags, pages] = ['flags', 'pages'].map((prefix) => cacheOn(store, { prefix, ...memory }));
  await warm(flags, 'dark', true);
  expect(await pages.get('home', () => flags.read('dark', never))).toMatchObject({ source: 'memory' });
});

test('a loader waits where others get a stale copy, which it would cache anew', async () => {
  const { store, counts } = counted(inProcess().store);
  const prices = cacheOn(store, { staleMs: 60_000 });
  const pages = cacheOn(inProcess().store);
  await prices.get('price', () => 500);
  await prices.invalidate('price');
  const slow = held(450);
  const reloaded = prices.get('price', slow.load);
  await slow.reached;
  expect(await prices.read('price', never)).toMatchObject({ value: 500, source: 'stale' });

  const looked = afterReads(counts);
  const page = pages.get('page', () => prices.get('price', never));
  await looked;
  slow.open();
  expect([await page, await reloaded]).toEqual([450, 450]);
});

describe("a value built from a lagging replica's row", () => {
  const versioned = { versionOf: (row) => row.v };
  async function sourceOfPage(prices, v, options = {}) {
    const pages = cacheOn(inProcess().store, { prefix: 'pages' });
    const part = () => pages.get('part', () => prices.get('price', () => ({ v }), options));
    return (await pages.read('page', part)).source;
  }

  test.each([
    [1, {}, 'uncached'],
    [1, { ttlMs: () => 0 }, 'uncached'],
    [2, {}, 'filled'],
    [2, { ttlMs: () => 0 }, 'filled'],
  ])('of version %i, read with %o under a floor of 2, is %s', async (v, options, source) => {
    const prices = cacheOn(inProcess().store, versioned);
    await prices.invalidate('price', { version: 2 });
    expect(await sourceOfPage(prices, v, options)).toBe(source);
  });

  test('is not cached while the floor cannot be seen', async () => {
    const { store, state } = switchable(inProcess().store);
    state.down = true;
    expect(await sourceOfPage(cacheOn(store, versioned), 1)).toBe('uncached');
    expect(await sourceOfPage(cacheOn(store), 1)).toBe('filled');
  });
});

describe('queued loads that a loader joins', () => {
  const keys = Array.from({ length: 30 }, (_, index) => `item${index}`);
  function database() {
    const queries = { running: 0, peak: 0 };
    const query = async ({ key }) => {
      queries.peak = Math.max(queries.peak, ++queries.running);
      await new Promise(setImmediate);
      queries.running--;
      return key;
    };
    return { queries, query };
  }

  test("take turns in that loader's place", async () => {
    const cache = cacheOn(inProcess().store, { maxConcurrentLoads: 1, waitMs: 600_000 });
    const { queries, query } = database();
    const readAll = () => Promise.all(keys.map((key) => cache.get(key, query)));
    expect(await Promise.all([cache.get('list', readAll), readAll()])).toEqual([keys, keys]);
    expect(queries.peak).toBe(1);
  });

  test('stay in their queue if the loader has no place in their cache', async () => {
    const items = cacheOn(inProcess().store, { maxConcurrentLoads: 2 });
    const { queries, query } = database();
    const readAll = () => Promise.all(keys.map((key) => items.get(key, query)));
    await Promise.all([readAll(), cacheOn(inProcess().store).get('list', readAll)]);
    expect(queries.peak).toBe(2);
  });

  test('start in the place of whichever joiner has one free', async () => {
    const cache = cacheOn(inProcess().store, { maxConcurrentLoads: 1, waitMs: 600_000 });
    const bothWait = gate();
    const inner = () => bothWait.wait().then(() => cache.get('queued', never));
    const outer = cache.get('outer', async () => {
      const first = cache.get('inner', inner);
      await bothWait.reached;
      const second = cache.get('queued', never);
      await until('the outer loader to join', async () => (await cache.inspect('queued')).lease);
      bothWait.open();
      return Promise.all([first, second]);
    });
    expect(await Promise.all([outer, cache.get('queued', () => 1)])).toEqual([[1, 1], 1]);
  });

  test('start too if the loader can only wait for them, since it names a tag that they lack', async () => {
    const cache = cacheOn(inProcess().store, { maxConcurrentLoads: 1, waitMs: 600_000 });
    const page = cache.get('page', () => cache.get('price', never, tagged));
    const price = cache.get('price', ({ dependsOn }) => dependsOn('product').then(() => 450));
    expect([await page, await price]).toEqual([450, 450]);
  });

  test('start too if they were still fetching their tags', async () => {
    const tagRead = gate();
    const store = intercepted(inProcess().store, async (method, [names], send) => {
      if (method === 'read' && names[0].includes('t#')) await tagRead.wait();
      return send();
    });
    const cache = cacheOn(store, { maxConcurrentLoads: 1, waitMs: 600_000 });
    const queued = cache.get('queued', () => 1, tagged);
    await tagRead.reached;
    const outer = cache.get('outer', async () => {
      const joined = cache.get('queued', never);
      await cache.inspect('queued');
      await new Promise(setImmediate);
      tagRead.open();
      return joined;
    });
    expect([await outer, await queued]).toEqual([1, 1]);
  });
});

test('a loader that ends before its parts leaves them its place', async () => {
  const cache = cacheOn(inProcess().store, { maxConcurrentLoads: 1 });
  const part = held(1);
  let partRead: Promise<number>;
  await cache.get('page', async () => {
    partRead = cache.get('part', part.load);
    await part.reached;
  });
  const next = held(2);
  const nextRead = cache.get('next', next.load);
  await until('the next load to queue', async () => (await cache.inspect('next')).lease);
  expect(next.calls()).toBe(0);
  part.open();
  next.open();
  expect([await partRead, await nextRead]).toEqual([1, 2]);
});

test("a loader's getMany has its place, though a background refresh heads the batch", async () => {
  const options = { maxConcurrentLoads: 1, waitMs: 600_000, graceMs: 600_000, staleMs: 600_000 };
  const cache = cacheOn(inProcess().store, options);
  await cache.get('a', () => 'old', { ttlMs: 1 });
  await cache.get('b', () => 'old');
  await cache.invalidate('b');
  await until('a to expire', async () => (await cache.inspect('a')).state === 'grace');
  const load = (keys) => new Map(keys.map((key) => [key, 'new']));
  expect(await cache.get('page', () => cache.getMany(['a', 'b'], load))).toEqual(['old', 'new']);
});

test("a read under way at close finishes, with its loader's reads", async () => {
  const { store, counts } = counted(inProcess().store);
  const cache = cacheOn(store);
  const closed = gate();
  const page = cache.get('page', async () => {
    await closed.wait();
    return [await cache.get('a', () => 1), ...(await cache.getMany(['b'], () => new Map([['b', 2]])))];
  });
  await closed.reached;
  await cache.close();
  const asked = { ...counts };
  closed.open();
  expect([await page, counts]).toEqual([[1, 2], asked]);
  await expect(cache.get('a', never)).rejects.toMatchObject({ code: 'CLOSED' });
  const fromAnother = cacheOn(inProcess().store).get('k', () => cache.get('a', never));
  await expect(fromAnother).rejects.toMatchObject({ code: 'CLOSED' });
});
