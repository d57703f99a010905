import { createClient, createClientPool } from 'redis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { LeaseCache, Locks, redisStore } from '../../src/index.ts';
import { listen, open, primariesOf, useServer, withoutGlide } from '../stores/redis/setups.ts';
import { createAuthority } from '../support/certificates.ts';
import { startChild } from '../support/child.ts';
import { gate } from '../support/gate.ts';
import { clientNames } from '../support/redis-clients.ts';
import { startCluster } from '../support/redis-cluster.ts';
import { startSentinel } from '../support/redis-sentinel.ts';
import { startRedis } from '../support/redis-server.ts';
import { uniquePrefix } from '../support/stores.ts';

const tls = createAuthority().issue();
const login = { username: 'app', password: 'secret' };
const user = ['--user', 'app', 'on', '>secret', '~*', '&*', '+@all'];
const args = [...user, '--requirepass', 'other'];
const trusting = { ...login, tls: { ca: tls.pem.ca } };

/** Waiters cannot poll within a test's time, so only the subscriber connection can wake them. */
function cacheOn(store, prefix, options = {}) {
  const patient = { storeTimeoutMs: 10_000, leaseMs: 60_000, waitMs: 60_000, pollMs: 60_000 };
  const cache = new LeaseCache({ store, prefix, ttlMs: 60_000, onError() {}, ...patient, ...options });
  onTestFinished(() => cache.close());
  return cache;
}

async function onEveryNode(target, ...command) {
  return (await Promise.all(primariesOf(target).map((node) => node.command(...command)))).join('');
}

describe.each([
  ['one node', clientNames, trusting, () => startRedis({ tls, args })],
  ['Cluster', clientNames, trusting, () => startCluster({ tls, args, flavor: 'valkey' })],
  [
    'Sentinel, with client certificates',
    withoutGlide,
    { ...login, tls: tls.pem },
    () => startSentinel({ tls, args: [...user, '--tls-auth-clients', 'yes'], sentinels: 1 }),
  ],
])('%s', (_topology, clients, options, start) => {
  const target = useServer(start);
  const untilSubscribed = (prefix) =>
    expect.poll(() => onEveryNode(target(), 'PUBSUB', 'CHANNELS')).toContain(prefix);

  describe.each(clients)('%s', (clientName) => {
    const newStore = async () => (await open(clientName, target(), options)).store;

    test('a waiter is woken, and a lock is handed on', async () => {
      const [prefix, first, second] = [uniquePrefix(), await newStore(), await newStore()];
      const load = gate();
      const filling = cacheOn(first, prefix).get('key', () => load.wait().then(() => 'first'));
      await load.reached;
      const waiting = cacheOn(second, prefix).get('key', () => 'second');
      await untilSubscribed(prefix);
      expect(await onEveryNode(target(), 'CLIENT', 'LIST', 'TYPE', 'pubsub')).toContain('user=app');
      load.open();
      expect([await filling, await waiting]).toEqual(['first', 'first']);

      const settings = { prefix: uniquePrefix(), storeTimeoutMs: 10_000, waitMs: 20_000 };
      const [holder, waiter] = [first, second].map((store) => new Locks({ store, ...settings }));
      onTestFinished(async () => void (await Promise.all([holder.close(), waiter.close()])));
      const lock = await holder.acquire('job');
      const next = waiter.withLock('job', ({ fence }) => fence);
      await untilSubscribed(settings.prefix);
      await lock.release();
      expect(await next).toBeGreaterThan(lock.fence);
    });

    test('the memory tier hears of changes after every connection was cut', async () => {
      const [prefix, store] = [uniquePrefix(), await newStore()];
      const reader = cacheOn(store, prefix, { memory: true });
      const untilInMemory = (value) =>
        expect.poll(() => reader.read('key', () => value)).toMatchObject({ source: 'memory', value });
      await untilInMemory('old');
      await onEveryNode(target(), 'CLIENT', 'KILL', 'USER', 'app');
      await untilSubscribed(prefix);
      await cacheOn(await newStore(), prefix, { memory: true }).invalidate('key');
      expect(await reader.get('key', () => 'new')).toBe('new');
      await untilInMemory('new');
    });
  });

  test('a program that closes its cache and client exits', async () => {
    const children = clients.map((clientName) => {
      const args = [JSON.stringify({ clientName, target: target(), options })];
      return startChild(new URL('./exit.worker.ts', import.meta.url), { args });
    });
    onTestFinished(async () => void (await Promise.all(children.map((child) => child.kill()))));
    for (const child of children) expect([(await child.exited).code, child.output()]).toEqual([0, '']);
  });
});

describe('node-redis', () => {
  const server = useServer(() => startRedis({ tls, args: [...args, '--tls-auth-clients', 'yes'] }));

  test.each([
    ['client', createClient],
    ['pool', createClientPool],
  ])('the subscriber of a %s takes its login from the URL, and TLS from beside it', async (_kind, create) => {
    const url = server().url.replace('//', '//app:secret@');
    const client = create({ url, socket: { tls: true, ...tls.pem } }).on('error', () => {});
    await client.connect();
    onTestFinished(() => client.destroy());
    const { heard } = await listen(redisStore(client), 'channel');
    await server().command('PUBLISH', 'channel', 'news');
    await expect.poll(() => heard).toEqual(['news']);
  });
});
