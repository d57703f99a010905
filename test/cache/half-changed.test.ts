// Values that are built from other keys while a change of many keys is half done.
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { fakeTimers } from '../support/fake-timers.ts';
import { gate } from '../support/gate.ts';
import { describeStores, uniquePrefix } from '../support/stores.ts';
import { afterReads, cacheOn, counted, inProcess, intercepted, never } from './helpers.ts';

const pageOf = (cache, price) => cache.read('page', () => cache.get('price', () => price));
const isAbout = (ending, nameOrSwap) => (nameOrSwap.name ?? nameOrSwap).endsWith(ending);

/** A clear whose scans give the page, and the price only once `finish` is called. */
async function halfClear(store, prefix, around = (_, __, send) => send()) {
  const halfWay = gate();
  let scans = 0;
  const pageFirst = intercepted(store, async (method, args, send) => {
    if (method !== 'scan') return around(method, args, send);
    if (args[1] === undefined) return { names: [`${args[0]}page`], cursor: String(++scans) };
    await halfWay.wait();
    return { names: [`${args[0]}price`], cursor: undefined };
  });
  const clearer = cacheOn(pageFirst, { prefix });
  const cleared = clearer.clear();
  await halfWay.reached;
  const finish = () => {
    halfWay.open();
    return cleared;
  };
  return { finish, scans: () => scans, errors: clearer.errors };
}

async function halfCleared(context, around?) {
  const prefix = uniquePrefix();
  const { store, counts } = counted(await context.open());
  const reader = cacheOn(store, { prefix });
  await pageOf(reader, 500);
  return { prefix, reader, counts, ...(await halfClear(await context.open(), prefix, around)) };
}

describeStores(
  'half way through a clear, a page',
  (context) => {
    test.each([
      ['get', (cache) => cache.get('price', never)],
      ['getMany', async (cache) => (await cache.getMany(['price'], never))[0]],
      ['another key', (cache) => cache.get('part', () => cache.get('price', never))],
    ])('that reads the old price by %s is not cached', async (_, readPrice) => {
      const { reader, finish, scans } = await halfCleared(context);
      expect(await reader.read('page', () => readPrice(reader))).toMatchObject({
        value: 500,
        source: 'uncached',
      });
      await finish();
      expect(await pageOf(reader, 450)).toMatchObject({ value: 450, source: 'filled' });
      expect(scans()).toBe(1);
    });

    test('is not cached until the last of two clears has ended', async () => {
      const { prefix, reader, finish, scans } = await halfCleared(context);
      const second = await halfClear(await context.open(), prefix);
      await finish();
      expect((await pageOf(reader, 450)).source).toBe('uncached');
      await second.finish();
      expect([scans(), second.scans()]).toEqual([1, 1]);
    });
  },
  ({ hasScan }) => hasScan,
);

describe('half way through a clear, a page', () => {
  const clocks = { toFake: ['setTimeout', 'clearTimeout', 'performance', 'Date'] };

  test('is not shared with a read that begins after the clear', async () => {
    const { reader, counts, finish } = await halfCleared(inProcess());
    const slow = gate();
    const early = reader.get('page', async () => {
      const price = await reader.get('price', never);
      await slow.wait();
      return price;
    });
    await slow.reached;
    await finish();
    const looked = afterReads(counts);
    const late = pageOf(reader, 450);
    await looked;
    slow.open();
    expect([await early, (await late).value]).toEqual([500, 450]);
  });

  test('is not cached after reading a cache of the same prefix on another store', async () => {
    const { prefix, reader, finish } = await halfCleared(inProcess());
    onTestFinished(finish);
    const flags = cacheOn(inProcess().store, { prefix });
    const load = () => flags.get('dark', () => true).then(() => reader.get('price', never));
    expect((await reader.read('page', load)).source).toBe('uncached');
  });

  test('is not cached however long the scan takes', async () => {
    fakeTimers(clocks);
    const { reader, finish, scans } = await halfCleared(inProcess());
    await vi.advanceTimersByTimeAsync(20_000);
    expect((await pageOf(reader, 450)).source).toBe('uncached');
    await finish();
    expect(scans()).toBe(1);
  });

  test('that could not be cached does not make the next reader wait out minLoadIntervalMs', async () => {
    fakeTimers(clocks);
    const [{ store }, prefix] = [inProcess(), uniquePrefix()];
    const reader = cacheOn(store, { prefix, minLoadIntervalMs: 5000 });
    await pageOf(reader, 500);
    await vi.advanceTimersByTimeAsync(5001);
    const { finish } = await halfClear(store, prefix);
    expect((await pageOf(reader, 450)).source).toBe('uncached');
    await finish();
    expect(await pageOf(reader, 450)).toMatchObject({ value: 450, source: 'filled' });
  });

  test('is cached while the retries of clears are refused their scan', async () => {
    fakeTimers(clocks);
    const { store } = inProcess();
    const refused = cacheOn(intercepted(store, (method, _, send) => (method === 'scan' ? never() : send())));
    await Promise.allSettled([refused.clear(), refused.clear()]);
    await vi.advanceTimersByTimeAsync(3001);
    expect((await pageOf(cacheOn(store), 450)).source).toBe('filled');
  });

  test('is cached again within 3 s of clears that overlapped', async () => {
    fakeTimers(clocks);
    const cache = cacheOn(inProcess().store);
    await Promise.all([cache.clear(), cache.clear()]);
    await vi.advanceTimersByTimeAsync(3001);
    expect((await pageOf(cache, 450)).source).toBe('filled');
  });

  test.each([
    [1, []],
    [2, ['LEASE_LOST']],
  ])('goes in a second scan, if the store refuses the lease %i times', async (refusals, reported) => {
    let asked = 0;
    const { reader, finish, scans, errors } = await halfCleared(inProcess(), (_, [[first]], send) =>
      isAbout('#clearing', first) && ++asked <= refusals ? [new Error('full')] : send(),
    );
    expect(await pageOf(reader, 450)).toMatchObject({ value: 500, source: 'filled' });
    await finish();
    expect((await pageOf(reader, 450)).value).toBe(450);
    expect([scans(), errors.map(({ code }) => code)]).toEqual([2, reported]);
  });

  test('goes in a second scan, if the store loses the lease', async () => {
    const context = inProcess();
    const { prefix, reader, finish } = await halfCleared(context);
    await context.store.swap([{ name: `${prefix}:g#clearing`, expected: '*', draft: undefined }]);
    expect(await pageOf(reader, 450)).toMatchObject({ value: 500, source: 'filled' });
    await finish();
    expect((await pageOf(reader, 450)).value).toBe(450);
  });
});

test.each(['#clearing', '#nested'])(
  'a loader that cannot reach %s still gets hits, and caches nothing',
  async (ending) => {
    const oneShardDown = intercepted(inProcess().store, async (_, [asked], send) =>
      (await send()).map((result, place) => (isAbout(ending, asked[place]) ? new Error('down') : result)),
    );
    const cache = cacheOn(oneShardDown);
    await cache.get('price', () => 450);
    expect(await cache.read('page', () => cache.get('price', never))).toMatchObject({
      value: 450,
      source: 'uncached',
    });
  },
);

describeStores('a list whose outer keys always land first', (context) => {
  const chain = ['price', 'part', 'page'];
  const build = (cache, price, level = 2) =>
    cache.get(chain[level], () => (level === 0 ? price : build(cache, price, level - 1)), {
      tags: chain[level],
    });

  async function swapOutsideIn(store, swaps, reader) {
    const results = [];
    for (const swap of swaps.toReversed()) {
      results.unshift(...(await store.swap([swap])));
      await build(reader, 450);
    }
    return results;
  }

  test.each(['invalidate', 'invalidateTags'])('leaves no old page after %s', async (change) => {
    const prefix = uniquePrefix();
    const reader = cacheOn(await context.open(), { prefix });
    const store = await context.open();
    const outsideIn = intercepted(store, (method, [swaps], send) =>
      method === 'swap' ? swapOutsideIn(store, swaps, reader) : send(),
    );
    await build(reader, 500);
    await cacheOn(outsideIn, { prefix })[change](chain);
    expect(await build(reader, 450)).toBe(450);
  });

  test.each(['never taken', 'lost'])('leaves no old page after a write whose lease was %s', async (lease) => {
    const prefix = uniquePrefix();
    const reader = cacheOn(await context.open(), { prefix });
    const store = await context.open();
    let hasCommitted = false;
    const writer = intercepted(store, (method, [swaps], send) => {
      if (method !== 'swap') return send();
      if (hasCommitted) return swapOutsideIn(store, swaps, reader);
      return lease === 'lost' ? send() : Promise.reject(new Error('down'));
    });
    const change = async () => {
      for (const key of chain) {
        const name = `${prefix}:c#${key}`;
        const [{ stamp }] = await store.read([name]);
        await store.swap([{ name, expected: stamp, draft: undefined }]);
      }
      expect(await reader.read('page', () => build(reader, 500, 1), { tags: 'page' })).toMatchObject({
        source: 'filled',
      });
      hasCommitted = true;
    };
    await cacheOn(writer, { prefix }).write(chain, change, { ifUnavailable: 'proceed' });
    expect(await build(reader, 450)).toBe(450);
  });
});

test('a write that keeps its lease ends in one pass', async () => {
  const { store, counts } = counted(inProcess().store);
  const cache = cacheOn(store);
  await pageOf(cache, 500);
  await cache.write(['price', 'page'], () => Object.assign(counts, { read: 0, swap: 0 }));
  expect(counts).toMatchObject({ read: 0, swap: 2 });
});

test('a long clear in-process lets the event loop turn', async () => {
  fakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  let hasTurned = false;
  const slow = intercepted(inProcess().store, (method, [, cursor], send) => {
    if (method !== 'scan') return send();
    vi.advanceTimersByTime(100);
    return { names: [], cursor: cursor ? undefined : 'next' };
  });
  setImmediate(() => {
    hasTurned = true;
  });
  await cacheOn(slow).clear();
  expect(hasTurned).toBe(true);
});

test('a list goes once where no loader reads its own prefix, and a single key always does', async () => {
  const { store, counts } = counted(inProcess().store);
  const cache = cacheOn(store);
  await cache.invalidate(['price', 'page']);
  expect(counts.swap).toBe(1);
  await cache.get('page', () => cache.get('price', () => 500));
  Object.assign(counts, { read: 0, swap: 0 });
  await cache.invalidate(['price']);
  await cache.invalidateTags(['product']);
  expect(counts).toMatchObject({ read: 0, swap: 2 });
});

test('a list goes once under minLoadIntervalMs, which would keep a key from loading again', async () => {
  const { store, counts } = counted(inProcess().store);
  await pageOf(cacheOn(store, { minLoadIntervalMs: 2000 }), 500);
  counts.swap = 0;
  await cacheOn(store).invalidate(['hot', 'other']);
  expect(counts.swap).toBe(1);
});
