import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { redisStore } from '../../src/index.ts';
import { startProxy } from '../support/proxy.ts';
import { clientNames, connect } from '../support/redis-clients.ts';
import { startRedis } from '../support/redis-server.ts';
import { uniquePrefix } from '../support/stores.ts';
import { until } from '../support/until.ts';
import { cacheOn, counted, held, inProcess, intercepted, never, switchable, warm } from './helpers.ts';

describe.each(clientNames)('an outage through %s', (name) => {
  let server: Awaited<ReturnType<typeof startRedis>>;
  beforeAll(async () => {
    server = await startRedis();
  });
  afterAll(() => server.stop());

  async function setUp(deadlines = { storeTimeoutMs: 400, leaseMs: 1000 }) {
    const proxy = await startProxy(server);
    const [far, near] = [await connect(name, proxy), await connect(name, server)];
    onTestFinished(async () => {
      await Promise.all([far.close(), near.close()]);
      await proxy.stop();
    });
    const prefix = uniquePrefix();
    const { store, counts } = counted(redisStore(far.client));
    return {
      proxy,
      counts,
      cache: cacheOn(store, { prefix, ...deadlines }),
      other: cacheOn(redisStore(near.client), { prefix }),
    };
  }

  test.each(['silence', 'refuse'])(
    '(%s) fails no read, claims no invalidation, and mends by itself',
    async (fault) => {
      const { proxy, cache, other } = await setUp();
      await other.get('k', () => 'old');
      proxy[fault]();
      let loads = 0;
      const reads = await Promise.all(Array.from({ length: 20 }, () => cache.read('k', () => ++loads)));
      expect(reads).toEqual(Array(20).fill({ value: 1, source: 'unavailable', ttlMs: 0 }));
      await expect(cache.invalidate('k')).rejects.toMatchObject({ name: 'StoreError' });
      proxy.restore();
      expect(await cache.get('k', () => 'new')).toBe('new');
      await until(
        'the invalidation to be retried',
        async () => (await other.get('k', () => 'new')) === 'new',
      );
      await until(
        'the cache to be used again',
        async () => (await cache.read('k', () => 'new')).source === 'hit',
      );
    },
  );

  test('a fill that arrives late stores nothing old', async () => {
    // Only the fill may time out, and only the invalidation may end its lease.
    const { proxy, cache, other, counts } = await setUp({ storeTimeoutMs: 1500, leaseMs: 20_000 });
    await until(
      'a working cache',
      async () => (await cache.read(uniquePrefix(), () => 1)).source === 'filled',
    );
    const slow = held('old');
    const read = cache.read('k', slow.load);
    await slow.reached;
    const hold = proxy.holdRequests();
    const swaps = counts.swap;
    slow.open();
    expect((await read).source).toBe('unavailable');
    await other.invalidate('k');
    hold.release();
    await until('the fill to arrive', () => counts.swap > swaps);
    expect((await other.inspect('k')).state).toBe('absent');
  });
});

describe('failed invalidations', () => {
  function setUp(options = {}) {
    const { store } = inProcess();
    const flaky = switchable(store);
    return { state: flaky.state, cache: cacheOn(flaky.store, options), other: cacheOn(store, options) };
  }

  test.each([
    ['key', (cache) => cache.invalidate('k')],
    ['tag', (cache) => cache.invalidateTags('t')],
    ['clear', (cache) => cache.clear()],
  ])('by %s are not served here, and are retried', async (_, change) => {
    const { state, cache, other } = setUp();
    await cache.get('k', () => 'old', { tags: 't' });
    state.down = true;
    await expect(change(cache)).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    state.down = false;
    expect(await cache.read('k', () => 'new')).toMatchObject({ value: 'new', source: 'unavailable' });
    await until('the retry', async () => (await other.inspect('k')).state !== 'fresh');
    await until(
      'the cache to be used again',
      async () => (await cache.read('k', () => 'new')).source === 'hit',
    );
  });

  test.each(['invalidate', 'invalidateTags'])('by %s leave out the names that landed', async (method) => {
    const { store } = inProcess();
    const shard = { isDown: true, refusals: 0 };
    const sharded = intercepted(store, async (method, [swaps], send) => {
      if (method !== 'swap' || !shard.isDown) return send();
      const refuse = () => new Error(`down ${++shard.refusals}`);
      return Promise.all(
        swaps.map(async (swap) => (/far$/.test(swap.name) ? refuse() : (await store.swap([swap]))[0])),
      );
    });
    const [cache, other] = [cacheOn(sharded, { memory: true }), cacheOn(store, { memory: true })];
    for (const name of ['near', 'far']) await warm(other, name, 'old', { tags: name });
    await expect(cache[method](['near', 'far'])).rejects.toMatchObject({ key: 'far' });
    expect(await other.get('near', () => 'new', { tags: 'near' })).toBe('new');
    const { refusals } = shard;
    await until('two retries', () => shard.refusals >= refusals + 2);
    expect(await other.get('near', never)).toBe('new');
    shard.isDown = false;
    await until('the retry', async () => (await other.get('far', () => 'new')) === 'new');
  });

  test('keep their highest version', async () => {
    const { state, cache, other } = setUp({ versionOf: (row) => row.v });
    state.down = true;
    for (const version of [3, 9, 5]) await cache.invalidate('k', { version }).catch(() => {});
    state.down = false;
    await cache.close();
    expect((await other.inspect('k')).version).toBe(9);
  });

  test('are settled by a later one that succeeds', async () => {
    const { state, cache } = setUp();
    state.down = true;
    await cache.invalidate('k').catch(() => {});
    state.down = false;
    await cache.invalidate('k');
    expect((await cache.read('k', () => 1)).source).toBe('filled');
  });

  test('beyond the bound of their queue become a clear', async () => {
    const { state, cache, other } = setUp();
    await cache.get('k10500', () => 'old');
    state.down = true;
    await cache.invalidate(Array.from({ length: 11_000 }, (_, index) => `k${index}`)).catch(() => {});
    state.down = false;
    expect(await cache.get('k10500', () => 'new')).toBe('new');
    await until('the clear', async () => (await other.inspect('k10500')).state === 'absent');
    expect(cache.errors[0].message).toContain('Over 10000');
  });

  test('name their key', async () => {
    const { state, cache } = setUp();
    state.down = true;
    await expect(cache.invalidate('k')).rejects.toMatchObject({ key: 'k', cause: { message: 'down' } });
    await expect(cache.get('k', never)).rejects.toThrow('should not have run');
  });
});
