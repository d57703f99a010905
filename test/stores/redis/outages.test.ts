import { describe, expect, test } from 'vitest';
import { storeChecks } from '../../../src/testing.ts';
import { startProxy, subscribers } from '../../support/proxy.ts';
import { clientNames } from '../../support/redis-clients.ts';
import { startSentinel } from '../../support/redis-sentinel.ts';
import { flavors, startRedis } from '../../support/redis-server.ts';
import { uniquePrefix } from '../../support/stores.ts';
import { until } from '../../support/until.ts';
import {
  dataOf,
  draft,
  listen,
  numbered,
  open,
  put,
  remove,
  started,
  useServer,
  withoutGlide,
} from './setups.ts';

/** Publishes until the listener hears it. */
function untilHeard(publisher, channel, heard) {
  const message = uniquePrefix();
  return until('a message', async () => {
    await publisher.bus.publish(channel, message);
    return heard.includes(message);
  });
}

describe.each(clientNames)('%s', (name) => {
  const server = useServer(() => startRedis());
  const subscriberIds = async () =>
    (await server().command('CLIENT', 'LIST', 'TYPE', 'pubsub')).match(/^id=\d+/gm) ?? [];

  test('a thousand subscriptions share one connection, which goes with the last', async () => {
    const { store } = await open(name, server());
    const before = (await server().command('CLIENT', 'LIST')).match(/^id=/gm).length;
    const channels = numbered(uniquePrefix(), 1000);
    const listeners = await Promise.all(channels.map((channel) => listen(store, channel)));
    expect(await server().command('PUBSUB', 'CHANNELS')).toHaveLength(1000);
    expect(await subscriberIds()).toHaveLength(1);
    await Promise.all(listeners.slice(1).map((listener) => listener.close()));
    const again = await listen(store, channels[1]);
    await store.bus.publish(channels[1], 'news');
    await expect.poll(() => again.heard).toEqual(['news']);
    await expect.poll(() => server().command('PUBSUB', 'CHANNELS')).toHaveLength(2);
    await Promise.all([listeners[0].close(), again.close()]);
    await expect
      .poll(async () => (await server().command('CLIENT', 'LIST')).match(/^id=/gm))
      .toHaveLength(before);
  });

  test('a subscription is ready only once the server has it', async () => {
    const proxy = await started(startProxy(server()));
    const { store } = await open(name, proxy);
    const hold = proxy.holdRequests(subscribers);
    let ready = false;
    const listening = listen(store, 'held').then(() => {
      ready = true;
    });
    await hold.reached;
    await store.read(['a']);
    expect(ready).toBe(false);
    hold.release();
    await listening;
    expect(await server().command('PUBSUB', 'NUMSUB', 'held')).toEqual(['held', 1]);
  });

  test('reconnect() replaces a deaf connection, once for many calls', async () => {
    const proxy = await started(startProxy(server()));
    const { store } = await open(name, proxy);
    const { heard } = await listen(store, 'deaf');
    const deaf = proxy.connections().find(subscribers);
    proxy.silence((connection) => connection.id === deaf.id);
    for (let call = 0; call < 100; call++) store.bus.reconnect();
    await untilHeard(store, 'deaf', heard);
    expect(Math.max(...proxy.connections().map(({ id }) => id))).toBe(deaf.id + 1);
  });

  test('subscriptions come back after an outage, and one made during it takes hold', async () => {
    const proxy = await started(startProxy(server()));
    const { store } = await open(name, proxy);
    const { heard } = await listen(store, 'before');
    const outage = proxy.refuse();
    const during = listen(store, 'during');
    await expect.poll(() => proxy.connections()).toEqual([]);
    outage.release();
    const { store: direct } = await open(name, server());
    await untilHeard(direct, 'before', heard);
    await untilHeard(direct, 'during', (await during).heard);
  });

  test('a fill that arrives late stores nothing', async () => {
    const proxy = await started(startProxy(server()));
    const { store } = await open(name, proxy);
    const { store: direct } = await open(name, server());
    const key = uniquePrefix();
    const [lease] = await store.read([key], draft('lease'));
    const silence = proxy.silence();
    const filling = store.swap([{ name: key, expected: lease.stamp, draft: draft('old') }]);
    await silence.reached;
    await direct.swap([remove(key)]);
    await direct.read([key], draft('lease'));
    silence.release();
    expect((await filling)[0].wrote).toBe(false);
    expect(dataOf(await direct.read([key]))).toEqual(['lease']);
  });

  test.runIf(name.startsWith('io'))('a swap that the client resends is carried out once', async () => {
    const proxy = await started(startProxy(server()));
    const { store } = await open(name, proxy);
    const { store: direct } = await open(name, server());
    const key = uniquePrefix();
    await direct.swap([put(key, 'first')]);
    const drop = proxy.dropReplies();
    const swapping = store.swap([put(key, 'second')]);
    await drop.reached;
    const [landed] = await direct.read([key]);
    proxy.restore();
    proxy.reset();
    const [seen] = await swapping;
    expect([seen.wrote, seen.data, seen.stamp]).toEqual([true, 'second', landed.stamp]);
  });
});

describe.each(flavors)('%s', (flavor) => {
  test('passes the conformance check of a restart', async () => {
    const server = await started(startRedis({ flavor }));
    const restart = () => server.command('SAVE').then(server.restart);
    const subject = { open: async () => (await open('ioredis', server)).store, bus: true };
    const usual = storeChecks(subject).map((check) => check.name);
    const checks = storeChecks({ ...subject, restart }).filter((check) => !usual.includes(check.name));
    expect(checks).not.toEqual([]);
    for (const { run } of checks) await run();
  });

  test('a revived record is inherited, and has a new stamp after each restart', async () => {
    const server = await started(startRedis({ flavor }));
    const { store } = await open('ioredis', server);
    const { store: trusting } = await open('ioredis', server, {}, { restartProtection: false });
    let [earlier] = await store.read(['key'], draft('lease'));
    await server.command('SAVE');
    for (let restarts = 0; restarts < 2; restarts++) {
      await store.swap([remove('key')]);
      await server.restart();
      const [seen] = await store.swap([{ name: 'key', expected: earlier.stamp, draft: draft('late') }]);
      expect([seen.wrote, seen.data, seen.inherited]).toEqual([false, 'lease', true]);
      expect((await trusting.read(['key']))[0].inherited).toBe(false);
      earlier = seen;
    }
  });

  test('clients follow a Sentinel failover, after which records and lists are inherited', async () => {
    const set = await started(startSentinel({ flavor, sentinels: 1 }));
    const stores = await Promise.all(withoutGlide.map(async (name) => (await open(name, set)).store));
    const listeners = await Promise.all(stores.map((store) => listen(store, 'news')));
    await stores[0].bus.renew('group', 'a', 60_000);
    await stores[0].swap([put('key', 'value')]);
    await until('replication', () => set.replica.command('EXISTS', 'key'));
    await set.failover();
    await set.primary.kill();
    for (const [index, store] of stores.entries()) {
      await until('the new primary', async () => (await store.read(['key']))[0].inherited);
      expect(await store.bus.announce('group', 'news', false)).toBeUndefined();
      await untilHeard(store, 'news', listeners[index].heard);
    }
  });
});
