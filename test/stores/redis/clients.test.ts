import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { createClient, createClientPool, RESP_TYPES } from 'redis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { redisStore } from '../../../src/stores/redis/store.ts';
import { uniquePrefix } from '../../support/stores.ts';
import {
  dataOf,
  draft,
  listen,
  numbered,
  open,
  primariesOf,
  put,
  remove,
  scanAll,
  topologies,
  useServer,
} from './setups.ts';

const asBuffers = { [RESP_TYPES.BLOB_STRING]: Buffer, [RESP_TYPES.NUMBER]: String };
const ioSettings = [
  { enableAutoPipelining: true },
  { lazyConnect: true },
  { enableOfflineQueue: false, stringNumbers: true, autoResubscribe: false },
];
const settings = {
  ioredis: [...ioSettings, { protocol: 2 }],
  iovalkey: ioSettings,
  'node-redis': [{ RESP: 2 }, { commandOptions: { typeMapping: asBuffers } }, { clientSideCache: {} }],
  glide: [{ defaultDecoder: 0 }, { protocol: 1 }, { lazyConnect: true }, { inflightRequestsLimit: 20 }],
};

async function expectToWork(store) {
  const prefix = `${uniquePrefix()}[*]?\\:`;
  const names = numbered(prefix, 40).sort();
  const { heard } = await listen(store, `${prefix}group`);
  expect(dataOf(await store.read(names, draft('é')))).toEqual(names.map(() => 'é'));
  expect(await scanAll(store, prefix)).toEqual(names);
  const { epoch } = await store.bus.renew(`${prefix}group`, 'a', 60_000);
  const audience = await store.bus.announce(`${prefix}group`, 'é', false);
  expect(audience).toMatchObject({ sequence: 1, members: [{ id: 'a', leftMs: expect.any(Number) }] });
  await expect.poll(() => heard).toEqual([`${epoch} 1 é`]);
  expect((await store.swap(names.map(remove))).every((seen) => seen.wrote)).toBe(true);
  expect(dataOf(await store.read(names))).toEqual(names.map(() => undefined));
}

describe.each(Object.keys(topologies))('%s,', (topology) => {
  const target = useServer(() => topologies[topology].start('redis'));
  const onPrimaries = (...command) =>
    Promise.allSettled(primariesOf(target()).map((node) => node.command(...command)));

  describe.each(topologies[topology].clients)('%s:', (name) => {
    test.each(settings[name])('works with %j', async (clientOptions) => {
      await expectToWork((await open(name, target(), { clientOptions })).store);
    });

    const keyPrefixes = name === 'glide' ? [] : ['app:', '{app}:', 'é{}[*{', Buffer.from('bytes:')];
    test.each(keyPrefixes)('puts the keyPrefix %s once on keys and channels', async (keyPrefix) => {
      const { store } = await open(name, target(), { keyPrefix });
      await expectToWork(store);
      const { store: bare } = await open(name, target());
      const key = uniquePrefix();
      await store.swap([put(key, 'data')]);
      expect(dataOf(await bare.read([keyPrefix + key, key]))).toEqual(['data', undefined]);
      const { heard } = await listen(store, key);
      await bare.bus.publish(key, 'for another');
      await bare.bus.publish(keyPrefix + key, 'for us');
      await expect.poll(() => heard).toEqual(['for us']);
    });

    test.each([false, true])('loads a flushed script again (auto-pipelining: %s)', async (enabled) => {
      const { store } = await open(name, target(), { clientOptions: { enableAutoPipelining: enabled } });
      const names = numbered(uniquePrefix(), 20);
      await onPrimaries('SCRIPT', 'FLUSH');
      const leases = await store.read(names, draft('lease'));
      await store.swap([remove(names[0])]);
      await onPrimaries('SCRIPT', 'FLUSH');
      const fills = names.map((key, i) => ({ name: key, expected: leases[i].stamp, draft: draft('value') }));
      const [filled, audience] = await Promise.all([
        store.swap(fills),
        store.bus.announce(uniquePrefix(), 'news', true),
      ]);
      expect(filled.map((seen) => seen.wrote)).toEqual(names.map((_, i) => i > 0));
      expect(audience.sequence).toBe(1);
    });

    test('shows foreign contents as unreadable, beside good records, and removes them', async () => {
      const { store } = await open(name, target());
      const [good, ...foreign] = numbered(uniquePrefix(), 6);
      await store.swap([put(good, 'data')]);
      await onPrimaries('SET', foreign[0], Buffer.from([0xff, 0xfe, 0]));
      await onPrimaries('SET', foreign[1], '');
      await onPrimaries('SET', foreign[2], '2gZk3vQ9x_Lm0a5f2c81d01799086668123456a later format');
      await onPrimaries('SET', foreign[3], '1gZk3vQ9x_Lm0a5f2c81d017');
      await onPrimaries('HSET', foreign[4], 'field', 'value');
      for (const create of [undefined, draft('lease')]) {
        expect(dataOf(await store.read([good, ...foreign], create))).toEqual(['data', '', '', '', '', '']);
      }
      const adds = foreign.map((key) => ({ name: key, expected: '', draft: draft('added') }));
      expect(dataOf(await store.swap(adds))).toEqual(['', '', '', '', '']);
      await store.swap(foreign.map(remove));
      expect(dataOf(await store.read(foreign))).toEqual(foreign.map(() => undefined));
    });
  });
});

describe('other connections', () => {
  const server = useServer(() => topologies['one node'].start('redis'));

  test('a node-redis pool works, with its keyPrefix', async () => {
    const pool = await createClientPool({ url: server().url, keyPrefix: 'pool:' }).connect();
    onTestFinished(() => pool.destroy());
    await expectToWork(redisStore(pool));
    expect(await server().command('KEYS', 'pool:*')).toHaveLength(1);
  });

  test('a node-redis client says that it is not connected, and works once it is', async () => {
    const client = createClient({ url: server().url });
    const store = redisStore(client);
    await expect(store.read(['a'])).rejects.toThrow(/never connected.*connect\(\)/);
    await expect(listen(store, 'a')).rejects.toThrow(/never connected/);
    await client.connect();
    onTestFinished(() => client.destroy());
    await expectToWork(store);
  });

  test("a GLIDE client that also subscribes never gives one key another's data", async () => {
    const clientOptions = { pubsubSubscriptions: { channelsAndPatterns: {}, callback() {} } };
    const { client, store } = await open('glide', server(), { clientOptions });
    const names = numbered(uniquePrefix(), 128);
    await store.swap(names.map((key) => put(key, key)));
    await store.read(names);
    const reads = names.map(async (key, index) => {
      await sleep(index / 3);
      const [seen] = await store.read([key]).catch((error) => [error]);
      await client.subscribe([key], 10_000);
      return seen.data === key || /another command's reply/.test(seen.message);
    });
    expect(await Promise.all(reads)).not.toContain(false);
  });

  test('anything else is refused with the reason', () => {
    const lazy = (options) => new Redis(server().port, server().host, { lazyConnect: true, ...options });
    const refusals = [
      [{}, /ioredis, iovalkey, node-redis or Valkey GLIDE/],
      [undefined, /got undefined/],
      ['redis://user:secret@127.0.0.1:1', /got a string\. Create/],
      [Promise.resolve(), /Await it/],
      [createClient({ url: server().url }).legacy(), /legacy-mode/],
      [lazy({}).pipeline(), /pipeline/],
      [lazy({ keyPrefix: Buffer.from([0xff]) }), /keyPrefix/],
    ];
    for (const [client, message] of refusals) expect(() => redisStore(client)).toThrow(message);
    expect(() => redisStore(lazy({}), { restartProtection: 'no' })).toThrow(/restartProtection must be/);
    expect(() => redisStore(lazy({}), { restart: false })).toThrow(/Did you mean restartProtection/);
  });
});
