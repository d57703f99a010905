import { Redis } from 'ioredis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ABSENT, Locks, redisStore } from '../../../src/index.ts';
import { startCluster } from '../../support/redis-cluster.ts';
import { startRedis } from '../../support/redis-server.ts';
import { uniquePrefix } from '../../support/stores.ts';
import { startTwemproxy } from '../../support/twemproxy-server.ts';
import { dataOf, draft, numbered, open, put, started, useServer } from './setups.ts';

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
  test('over several servers it is refused, at every call', async () => {
    const store = redisStore(connect(await proxyOver(3)));
    const locks = new Locks({ store, prefix: uniquePrefix(), storeTimeoutMs: 10_000 });
    onTestFinished(() => locks.close());
    for (const call of ['tryAcquire', 'holder', 'tryAcquire'])
      await expect(locks[call]('a')).rejects.toThrow('a proxy spreads the keys');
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

  test('a scan, on which it hangs up, leaves the client usable', async () => {
    const client = connect(await proxyOver(1));
    await expect(redisStore(client).scan('a', undefined)).rejects.toThrow('closed during SCAN');
    expect(await client.get(uniquePrefix())).toBeNull();
  });
});

test("a plain client's first write to a node in cluster mode is known as its own", async () => {
  const cluster = await started(startCluster({ primaries: 1 }));
  const store = redisStore(connect(cluster.primaries[0]));
  expect(await store.swap([{ name: 'a', expected: ABSENT, draft: draft('x') }])).toMatchObject([
    { wrote: true },
  ]);
  expect(dataOf(await store.read(['a', 'b']))).toEqual(['x', undefined]);
});

test.each(['ioredis', 'iovalkey'])('%s does not keep resending a request that is too large', async (name) => {
  const server = await started(startRedis({ config: ['client-query-buffer-limit 1mb'] }));
  const { store, client } = await open(name, server);
  await expect(store.swap([put('large', 'x'.repeat(2 ** 22))])).rejects.toThrow('client-query-buffer-limit');
  expect(await client.ping()).toBe('PONG');
  expect(await store.swap([put('small', 'x')])).toMatchObject([{ wrote: true }]);
});
