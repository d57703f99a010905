// One server of several falls silent, and the keys on the others must not suffer.
import { hash } from 'node:crypto';
import { Memcache } from 'memcache';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Locks, memoryStore, redisStore } from '../../src/index.ts';
import { memcachedStore } from '../../src/memcached.ts';
import { namespace, recordName } from '../../src/store/names.ts';
import { startMemcached } from '../support/memcached-server.ts';
import { connect } from '../support/redis-clients.ts';
import { startCluster } from '../support/redis-cluster.ts';
import { uniquePrefix } from '../support/stores.ts';
import { until } from '../support/until.ts';
import { cacheOn, intercepted, never, warm } from './helpers.ts';

// Scattered, since the Memcached client's hash can put a whole run of similar keys on one server.
const candidates = Array.from({ length: 2000 }, (_, index) => hash('md5', String(index)));
const hasty = { storeTimeoutMs: 500, leaseMs: 1000 };

function silence(server) {
  server.pause();
  onTestFinished(() => server.resume());
}

describe.each(['ioredis', 'node-redis'])('a Cluster with a silent primary, through %s', (name) => {
  let cluster: Awaited<ReturnType<typeof startCluster>>;
  beforeAll(async () => {
    cluster = await startCluster({ args: ['--cluster-node-timeout', '120000'] });
  });
  afterAll(() => cluster.stop());

  async function open() {
    const connection = await connect(name, cluster);
    onTestFinished(() => connection.close());
    const store = redisStore(connection.client);
    await until('the layout', async () => (await store.read(['any'])) && store.shardOf('any') !== undefined);
    return store;
  }

  async function setUp(options = {}) {
    const prefix = uniquePrefix();
    const store = await open();
    const members = store.shardOf(`${namespace(prefix, 'g')}members`);
    const nameOn = (shard, kind = 'c') =>
      candidates.find((key) => store.shardOf(recordName(namespace(prefix, kind), key)) === shard);
    const other = cacheOn(await open(), { prefix, ...options });
    return { prefix, store, members, nameOn, other };
  }

  /** Until two more probes have left, by when a wrong retry would have dropped the key again. */
  async function expectLeftAlone(store, other, key) {
    await until('the new value', async () => (await other.get(key, () => 'new')) === 'new');
    await until('it to be cached', async () => (await other.read(key, () => 'new')).ttlMs > 0);
    const read = vi.spyOn(store, 'read');
    await until('two probes', () => read.mock.calls.length >= 2);
    expect(await other.get(key, never)).toBe('new');
  }

  test.each([
    ['invalidate', (cache, keys) => cache.invalidate(keys).catch(() => {})],
    ['write', (cache, keys) => cache.write(keys, () => {}, { ifUnavailable: 'proceed' })],
  ])('%s reaches the memory tiers for the keys on the others', async (_, change) => {
    const { prefix, store, members, nameOn, other } = await setUp({ memory: true });
    const cache = cacheOn(store, { prefix, memory: true, ...hasty });
    const silent = (members + 1) % 3;
    const [near, far] = [nameOn(members), nameOn(silent)];
    await warm(other, near, 'old');
    silence(cluster.primaries[silent]);
    await change(cache, [near, far]);
    await until('the old value to go', async () => (await other.get(near, () => 'new')) === 'new');
    await until('a hit', async () => (await cache.read(near, () => 'new')).source !== 'unavailable');
    await expectLeftAlone(store, other, near);
  });

  test('an announcement that cannot be made is retried without its delete', async () => {
    const { prefix, store, members, nameOn, other } = await setUp();
    const cache = cacheOn(store, { prefix, ...hasty });
    const key = nameOn((members + 1) % 3);
    await other.get(key, () => 'old');
    silence(cluster.primaries[members]);
    await expect(cache.invalidate(key)).rejects.toMatchObject({ code: 'STORE_TIMEOUT' });
    await expectLeftAlone(store, other, key);
  });

  test('a lock on another can be taken', async () => {
    const { prefix, store, nameOn } = await setUp();
    const locks = new Locks({ store, prefix, ...hasty, onError() {} });
    onTestFinished(() => locks.close());
    silence(cluster.primaries[0]);
    await expect(locks.tryAcquire(nameOn(0, 'l'))).rejects.toMatchObject({ code: 'STORE_TIMEOUT' });
    expect(await locks.tryAcquire(nameOn(1, 'l'))).toBeDefined();
  });
});

test('a Memcached server that is silent fails only its own keys', async () => {
  const servers = [await startMemcached(), await startMemcached()];
  const client = new Memcache({ nodes: servers.map(({ address }) => address) });
  onTestFinished(() => Promise.all([client.disconnect(), ...servers.map((server) => server.stop())]));
  const store = memcachedStore(client);
  const cache = cacheOn(store, hasty);
  const [far, near] = servers.map(({ address }) =>
    candidates.find((key) => store.shardOf(recordName(namespace('p', 'c'), key)) === address),
  );
  await cache.get(near, () => 'cached');
  silence(servers[0]);
  expect((await cache.read(far, () => 1)).source).toBe('unavailable');
  expect(await cache.read(near, never)).toMatchObject({ value: 'cached', source: 'hit' });
});

test('a clear that is stuck at one page leaves the earlier ones alone until it can go on', async () => {
  const store = memoryStore();
  const second = { isDown: true };
  const paged = intercepted(store, async (method, [prefix, cursor], send) => {
    if (method !== 'scan') return send();
    if (cursor && second.isDown) throw new Error('down');
    const { names } = await store.scan(prefix, undefined);
    const onPage = (name) => name.endsWith('far') === Boolean(cursor);
    return { names: names.filter(onPage), cursor: cursor ? undefined : 'second' };
  });
  const [cache, other] = [cacheOn(paged), cacheOn(store)];
  for (const key of ['near', 'far']) await other.get(key, () => 'old');
  await expect(cache.clear()).rejects.toThrow('down');
  expect(await other.get('near', () => 'new')).toBe('new');
  await until('two retries', () => cache.errors.length >= 2);
  expect(await other.get('near', never)).toBe('new');
  second.isDown = false;
  await until('the clear', async () => (await other.get('far', () => 'new')) === 'new');
});
