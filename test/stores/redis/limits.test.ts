import { describe, expect, test, vi } from 'vitest';
import { mapOn } from '../../expiring/helpers.ts';
import { newLocks } from '../../locks/support.ts';
import { clientNames } from '../../support/redis-clients.ts';
import { DOCUMENTED_COMMANDS, flavors, startRedis, untilReplicating } from '../../support/redis-server.ts';
import { uniquePrefix } from '../../support/stores.ts';
import { dataOf, draft, listen, numbered, open, put, remove, scanAll, started, useServer } from './setups.ts';

const failure = (pattern) => expect.objectContaining({ message: expect.stringMatching(pattern) });

describe.each(flavors)('%s', (flavor) => {
  const server = useServer(() => startRedis({ flavor }));

  async function openAs(name, rules, storeOptions = {}, target = server()) {
    const username = uniquePrefix('user');
    await target.command('ACL', 'SETUSER', username, 'on', '>secret', ...rules.split(' '));
    // Their own checks of a new connection call INFO too.
    const clientOptions = name === 'glide' ? { nodeDiscoveryMode: 1 } : { enableReadyCheck: false };
    const login = { username, password: 'secret', clientOptions };
    return (await open(name, target, login, storeOptions)).store;
  }

  test('without INFO, waiters for a lock still queue', async () => {
    const [store, prefix] = [await openAs('ioredis', '~* &* +@all -info'), uniquePrefix()];
    const [holder, waiter] = [1, 2].map(() => newLocks({ store, prefix }));
    const lease = await holder.acquire('job');
    const waiting = waiter.acquire('job');
    await expect.poll(() => server().command('KEYS', `${prefix}:*`)).toHaveLength(2);
    await lease.release();
    expect((await waiting).fence).toBeGreaterThan(lease.fence);
    expect([...holder.errors, ...waiter.errors]).toEqual([]);
  });

  test('without channels, a waiter for a lock looks often', async () => {
    const [store, prefix] = [await openAs('ioredis', '~* resetchannels +@all'), uniquePrefix()];
    const [holder, waiter] = [1, 2].map(() => newLocks({ store, prefix, pollMs: 4000 }));
    const lease = await holder.acquire('job');
    const reads = vi.spyOn(store, 'read');
    const waiting = waiter.acquire('job', { waitMs: 30_000 });
    // At pollMs these would take longer than the wait.
    await expect.poll(() => reads.mock.calls.length).toBeGreaterThan(12);
    await lease.release();
    expect((await waiting).fence).toBeGreaterThan(lease.fence);
  });

  test('without INFO, maps that fight over a count all get their turn', async () => {
    const prefix = uniquePrefix();
    const count = async () => {
      const map = mapOn(await openAs('ioredis', '~* &* +@all -info'), { prefix });
      for (let n = 0; n < 200; n++) await map.increment('hits');
      return map;
    };
    const [map] = await Promise.all([count(), count(), count(), count()]);
    expect(await map.get('hits')).toBe(800);
  });

  describe.each(clientNames)('with %s', (name) => {
    test('without INFO, only deletes and durable writes go through', async () => {
      const store = await openAs(name, '~* &* +@all -info');
      const { store: allowed } = await open(name, server());
      const [cached, fresh, lock, group] = numbered(uniquePrefix(), 4);
      const denied = failure(/INFO.*restartProtection: false/);
      await allowed.swap([put(cached, 'value')]);
      const [found, created] = await store.read([cached, fresh], draft('lease'));
      expect([found.inherited, created]).toEqual([true, denied]);

      const [held] = await store.read([lock], draft('held', { durable: true }));
      const renewal = { name: lock, expected: held.stamp, draft: draft('renewed', { durable: true }) };
      const results = await store.swap([put(fresh, 'value'), remove(cached), renewal]);
      expect(dataOf(results)).toEqual([denied, undefined, 'renewed']);
      expect(dataOf(await allowed.read([fresh, cached, lock]))).toEqual([undefined, undefined, 'renewed']);

      await allowed.bus.renew(group, 'a', 60_000);
      const audience = await store.bus.announce(group, 'news', false);
      expect(audience).toMatchObject({ members: [{ id: 'a' }], listAgeMs: 0 });
      await expect(store.bus.renew(group, 'b', 1000)).rejects.toEqual(denied);
    });

    test('restartProtection: false needs no INFO', async () => {
      const store = await openAs(name, '~* &* +@all -info', { restartProtection: false });
      const key = uniquePrefix();
      const [lease] = await store.read([key], draft('lease'));
      const [filled] = await store.swap([{ name: key, expected: lease.stamp, draft: draft('value') }]);
      expect([filled.wrote, filled.inherited]).toEqual([true, false]);
      expect((await store.bus.renew(`${key}group`, 'a', 1000)).sequence).toBe(0);
    });

    test('a user without channels is told what to allow', async () => {
      const store = await openAs(name, '~* resetchannels +@all');
      const group = uniquePrefix();
      await expect(store.bus.publish(group, 'news')).rejects.toThrow(/PUBLISH on the channel .* ACL/);
      await expect(store.bus.announce(group, 'news', true)).rejects.toThrow(/PUBLISH on the channel/);
      expect((await store.bus.renew(group, 'a', 1000)).sequence).toBe(0);
      await expect(listen(store, group)).rejects.toThrow(/SUBSCRIBE.*ACL/);
    });

    test('the documented ACL rules are enough', async () => {
      const store = await openAs(name, `~users:* &users:* ${DOCUMENTED_COMMANDS}`);
      const key = `users:${uniquePrefix()}`;
      const { heard } = await listen(store, `${key}group`);
      await store.read([key], draft('lease'));
      expect((await store.swap([put(key, 'x'.repeat(5000))], `${key}group`))[0].unwatched).toBe(true);
      expect((await store.swap([{ name: key, expected: '', draft: undefined }]))[0].wrote).toBe(false);
      expect(await scanAll(store, key)).toEqual([key]);
      await store.bus.renew(`${key}group`, 'a', 1000);
      await store.bus.announce(`${key}group`, 'news', false);
      await store.bus.leave(`${key}group`, 'a');
      expect((await store.swap([remove(key)], `${key}group`))[0].unwatched).toBe(false);
      await expect.poll(() => heard).toHaveLength(1);
    });
  });

  test.each([true, false])('a full server refuses new records only (protection: %s)', async (protection) => {
    const full = await started(startRedis({ flavor }));
    const store = await openAs(
      'node-redis',
      `~* &* ${DOCUMENTED_COMMANDS}`,
      { restartProtection: protection },
      full,
    );
    const [, , lock] = await store.swap([put('hit', 'value'), put('old', 'value'), put('lock', 'held')]);
    await store.bus.renew('group', 'a', 60_000);
    await full.command('CONFIG', 'SET', 'maxmemory', '1');

    expect(dataOf(await store.read(['new', 'hit'], draft('lease')))).toEqual([undefined, 'value']);
    const renewal = { name: 'lock', expected: lock.stamp, draft: draft('renewed') };
    const results = await store.swap([remove('old'), put('new', 'a'), renewal, put('big', 'b'.repeat(5000))]);
    expect(dataOf(results)).toEqual([undefined, failure(/full/), 'renewed', failure(/full/)]);
    expect(await scanAll(store, '')).toEqual(['group', 'hit', 'lock']);
    expect(await full.command('PTTL', 'lock')).toBeGreaterThan(0);

    await store.bus.renew('group', 'b', 60_000);
    expect((await store.bus.announce('group', 'news', false)).members).toHaveLength(2);
    expect((await store.bus.announce('another', 'news', true)).sequence).toBe(1);
  });

  test('a replica is refused, and a client that prefers replicas reaches the primary', async () => {
    const primary = await started(startRedis({ flavor }));
    const config = [`replicaof ${primary.host} ${primary.port}`];
    const replica = await started(startRedis({ flavor, config }));
    await untilReplicating(replica);
    for (const restartProtection of [true, false]) {
      const store = await openAs('ioredis', `~* &* ${DOCUMENTED_COMMANDS}`, { restartProtection }, replica);
      await expect(store.read(['a'])).rejects.toThrow(/is a replica/);
      await expect(store.swap([remove('a')])).rejects.toThrow(/READONLY.*replica/);
      await expect(store.bus.announce('group', 'news', false)).rejects.toThrow(/is a replica/);
    }
    const addresses = [primary, replica].map(({ host, port }) => ({ host, port }));
    const { store } = await open('glide', primary, {
      clientOptions: { addresses, readFrom: 'preferReplica' },
    });
    replica.pause();
    await store.swap([put('a', 'value')]);
    expect(dataOf(await store.read(['a']))).toEqual(['value']);
    expect(await scanAll(store, '')).toEqual(['a']);
  });
});
