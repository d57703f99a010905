import { Redis } from 'ioredis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Locks, redisStore } from '../../../src/index.ts';
import { startCluster } from '../../support/redis-cluster.ts';
import { startRedis } from '../../support/redis-server.ts';
import { uniquePrefix } from '../../support/stores.ts';
import { startTwemproxy } from '../../support/twemproxy-server.ts';
import { dataOf, numbered, open, put, scanAll, started, useServer } from './setups.ts';

function connect({ host, port }, options = {}) {
  const plain = { enableReadyCheck: false, protocol: 2, disableClientInfo: true };
  const client = new Redis({ host, port, ...plain, ...options }).on('error', () => {});
  onTestFinished(() => client.disconnect());
  return client;
}

describe('twemproxy', () => {
  const servers = [useServer(startRedis), useServer(startRedis), useServer(startRedis)];
  const proxyOver = (count) => started(startTwemproxy(servers.slice(0, count).map((server) => server())));

  // Locks that were taken one by one looked free to a batch.
  test('over several servers it is refused, once they have answered in turn', async () => {
    const store = redisStore(connect(await proxyOver(3)));
    const locks = new Locks({ store, prefix: uniquePrefix(), storeTimeoutMs: 10_000 });
    onTestFinished(() => locks.close());
    const askInTurn = async () => {
      for (const name of numbered('lock', 100)) await locks.holder(name);
    };
    await expect(askInTurn()).rejects.toThrow('a proxy spreads the keys');
    for (const call of ['tryAcquire', 'holder'])
      await expect(locks[call]('a')).rejects.toThrow('a proxy spreads');
  });

  test('over several servers a scan is refused, also as the first call', async () => {
    const store = redisStore(connect(await proxyOver(3)));
    await expect(store.scan('a', undefined)).rejects.toThrow('a proxy spreads the keys');
  });

  test('an outage behind it does not bring back the scan on which it hangs up', async () => {
    const server = await started(startRedis());
    const client = connect(await started(startTwemproxy([server])));
    const store = redisStore(client);
    await store.scan('a', undefined);
    let closes = 0;
    client.on('close', () => closes++);
    await server.kill();
    await expect(store.scan('a', undefined)).rejects.toThrow();
    expect(closes).toBe(0);
  });

  test.each([
    ['one server', 1, ''],
    ['a keyPrefix with a hash tag', 3, '{app}:'],
  ])('with %s, a batch finds what was written alone', async (_, count, keyPrefix) => {
    const store = redisStore(connect(await proxyOver(count), { keyPrefix }));
    const names = numbered(uniquePrefix(), 20);
    for (const name of names) await store.swap([put(name, name)]);
    expect(dataOf(await store.read(names))).toEqual(names);
  });

  test.each([
    ['one server', 1, {}],
    ['a keyPrefix with a hash tag', 3, { keyPrefix: '{app}:' }],
    ['no offline queue', 1, { enableOfflineQueue: false }],
  ])(
    'with %s, it hangs up on the first scan only, and later ones find every name',
    async (_, count, options) => {
      const client = connect(await proxyOver(count), options);
      const untilReady = () => expect.poll(() => client.status).toBe('ready');
      const [store, prefix] = [redisStore(client), uniquePrefix()];
      const names = numbered(prefix, 2500).sort();
      await untilReady();
      await Promise.all(names.map((name) => store.swap([put(name, 'x')])));
      await store.scan(prefix, undefined).catch(() => {});
      await untilReady();

      let closes = 0;
      client.on('close', () => closes++);
      expect(await scanAll(store, prefix)).toEqual(names);
      expect(closes).toBe(0);
    },
  );
});

test('where a script reaches only one shard, it does not stand in for a SCAN that failed', async () => {
  const client = connect((await started(startCluster({ primaries: 1 }))).primaries[0]);
  let refusals = 2;
  const call = (...args) =>
    args[0] === 'SCAN' && refusals-- > 0 ? Promise.reject(new Error('cut off')) : client.call(...args);
  const store = redisStore(Object.assign(Object.create(client), { call }));
  await store.swap([put('a', 'x')]);
  await expect(store.scan('a', undefined)).rejects.toThrow('cut off');
  expect(await scanAll(store, 'a')).toEqual(['a']);
});

describe('replies that go back to an earlier server', () => {
  /** A store whose requests go wherever `route.to` says. */
  function rerouted(...targets) {
    const clients = targets.map((target) => connect(target));
    const route = { to: 0, requests: 0 };
    const call = (...args) => {
      route.requests++;
      return clients[route.to].call(...args);
    };
    return { route, store: redisStore(Object.assign(Object.create(clients[0]), { call })) };
  }

  async function visit({ route, store }, ...stops) {
    for (route.to of stops) await store.read(['a']);
    expect(await store.swap([put('a', 'x')])).toMatchObject([{ wrote: true }]);
    route.requests = 0;
    await store.read(['a']);
    expect(route.requests).toBe(1);
  }

  test('as in a failover, fail no call, and the probing ends', async () => {
    await visit(rerouted(await started(startRedis()), await started(startRedis())), 0, 1, 0, 1);
  });

  test('behind a cluster, fail no call either', async () => {
    const start = async () => (await started(startCluster({ primaries: 1 }))).primaries[0];
    const setUp = rerouted(...(await Promise.all([start(), start()])));
    await visit(setUp, 0, 1, 0);
    await visit(setUp, 1, 0, 1);
  });
});

test.each(['ioredis', 'iovalkey'])('%s does not keep resending a request that is too large', async (name) => {
  const server = await started(startRedis({ config: ['client-query-buffer-limit 1mb'] }));
  const { store, client } = await open(name, server);
  await expect(store.swap([put('large', 'x'.repeat(2 ** 22))])).rejects.toThrow('client-query-buffer-limit');
  expect(await client.ping()).toBe('PONG');
  expect(await store.swap([put('small', 'x')])).toMatchObject([{ wrote: true }]);
});
