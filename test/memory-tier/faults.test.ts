import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { LeaseCache, memoryStore, redisStore } from '../../src/index.ts';
import { cacheOn, warm } from '../cache/helpers.ts';
import { remoteCache } from '../cache/remote-cache.ts';
import { fakeTimers } from '../support/fake-timers.ts';
import { startProxy, subscribers } from '../support/proxy.ts';
import { clientNames, connect } from '../support/redis-clients.ts';
import { startCluster } from '../support/redis-cluster.ts';
import { startRedis } from '../support/redis-server.ts';
import { uniquePrefix } from '../support/stores.ts';
import { until } from '../support/until.ts';

let server: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  server = await startRedis();
});
afterAll(() => server.stop());

async function cacheAt(target, prefix: string, client = 'ioredis') {
  const connection = await connect(client, target);
  onTestFinished(connection.close);
  const store = redisStore(connection.client);
  const members = async () => (await store.bus.announce(`${prefix}:g#members`, '{"v":1}', true)).members;
  return Object.assign(cacheOn(store, { prefix, memory: true }), { members });
}

const described = ({ host, port }) => ({ kind: 'redis', client: 'node-redis', target: { host, port } });

/** A reader in another process with the old value in memory, and a writer in this one. */
async function warmReader() {
  const prefix = uniquePrefix();
  const reader = await remoteCache(described(server), { prefix, memory: true });
  await until('a warm reader', async () => (await reader.call('read', 'k', 'old')).source === 'memory');
  return { prefix, reader, writer: await cacheAt(server, prefix) };
}

test('a reader that was stopped does not serve its copy on resuming', async () => {
  const { reader, writer } = await warmReader();
  reader.child.pause();
  await writer.invalidate('k');
  const read = reader.call('read', 'k', 'new');
  reader.child.resume();
  expect((await read).value).toBe('new');
  await until(
    'the tier to work again',
    async () => (await reader.call('read', 'k', 'new')).source === 'memory',
  );
});

test('a reader that blocked its event loop does not serve its copy before its timers run', async () => {
  const { reader, writer } = await warmReader();
  const folder = await mkdtemp(join(tmpdir(), 'leasekit-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const read = reader.call('blockThenRead', 'k', 'new', join(folder, 'go'));
  await reader.child.next((message) => message.blocked);
  await writer.invalidate('k');
  await writeFile(join(folder, 'go'), '');
  expect((await read).value).toBe('new');
});

test('a killed reader is waited for once', async () => {
  const { reader, writer } = await warmReader();
  await reader.child.kill();
  await writer.invalidate('k');
  await until('its lease to be over', async () => (await writer.members()).length === 0, 200);
  expect(await writer.get('k', () => 'new')).toBe('new');
});

test.each([
  ['flushed', () => server.command('FLUSHALL')],
  ['restarted from a snapshot', () => server.command('SAVE').then(() => server.restart())],
  ['made to lose the member list', (prefix) => server.command('DEL', `${prefix}:g#members`)],
])('with Redis %s, a stopped reader that is on no list is still outwaited', async (_, fault) => {
  const { prefix, reader, writer } = await warmReader();
  await writer.invalidate('other');
  reader.child.pause();
  await fault(prefix);
  await until('an invalidation', () => writer.invalidate('k').then(() => true));
  const read = reader.call('read', 'k', 'new');
  reader.child.resume();
  expect((await read).value).toBe('new');
});

test('an invalidator that dies before it announces is made good by the next, which finds no record', async () => {
  const { prefix, reader, writer } = await warmReader();
  const proxy = await startProxy(server);
  onTestFinished(proxy.stop);
  const dying = await remoteCache(described(proxy), { prefix, memory: true });
  const announcement = proxy.holdRequests(({ sent }) => sent.includes('"keys":["k"]'));
  dying.call('invalidate', 'k').catch(() => {});
  await announcement.reached;
  await dying.child.kill();
  proxy.reset();
  expect((await writer.inspect('k')).state).toBe('absent');
  await writer.invalidate('k');
  expect((await reader.call('read', 'k', 'new')).value).toBe('new');
});

describe.each(clientNames)('through %s', (client) => {
  test('a subscriber that goes deaf serves nothing old, leaves the list, and comes back', async () => {
    const prefix = uniquePrefix();
    const proxy = await startProxy(server);
    onTestFinished(proxy.stop);
    const [reader, writer] = [await cacheAt(proxy, prefix, client), await cacheAt(server, prefix, client)];
    await writer.invalidate('other');
    await warm(reader, 'k', 'old');
    const deafness = proxy.silence(subscribers);
    await writer.invalidate('k');
    expect(await reader.get('k', () => 'new')).toBe('new');
    await until('the reader to leave', async () => (await writer.members()).length === 0);
    for (const _ of [1, 2]) expect((await reader.read('k', () => 'new')).source).toBe('hit');
    await writer.invalidate('k');
    deafness.release();
    await warm(reader, 'k', 'newest');
    expect(await reader.get('k', () => 'unused')).toBe('newest');
  });

  test('a subscriber that is disconnected misses nothing', async () => {
    const prefix = uniquePrefix();
    const proxy = await startProxy(server);
    onTestFinished(proxy.stop);
    const [reader, writer] = [await cacheAt(proxy, prefix, client), await cacheAt(server, prefix, client)];
    await warm(reader, 'k', 'old');
    proxy.reset(subscribers);
    await writer.invalidate('k');
    expect(await reader.get('k', () => 'new')).toBe('new');
    await warm(reader, 'k', 'new');
  });
});

test.each([100, 300, 500, 700, 900])(
  'a deaf member comes back over a slow link that opens in %i ms',
  async (openMs) => {
    fakeTimers();
    const store = memoryStore();
    const subscribe = store.bus.subscribe.bind(store.bus);
    let connection = 0;
    store.bus.reconnect = () => void connection++;
    store.bus.subscribe = (channel, hear) => {
      const { close } = subscribe(channel, (message) => {
        const sentOn = connection;
        setTimeout(() => sentOn > 0 && sentOn === connection && hear(message), 450);
      });
      return { ready: new Promise((resolve) => setTimeout(resolve, connection && openMs)), close };
    };
    const cache = new LeaseCache({ store, prefix: 'p', ttlMs: 60_000, memory: true, onError() {} });
    onTestFinished(() => cache.close());
    const first = cache.get('k', () => 1);
    await vi.advanceTimersByTimeAsync(10_000);
    await first;
    await cache.get('k', () => 1);
    expect((await cache.read('k', () => 1)).source).toBe('memory');
  },
);

test('all four clients share one tier on a Valkey cluster', async () => {
  const cluster = await startCluster({ flavor: 'valkey' });
  onTestFinished(cluster.stop);
  const caches = await Promise.all(clientNames.map((client) => cacheAt(cluster, 'shared', client)));
  const keys = ['a', 'b', 'c', 'd'];
  for (const [round, writer] of caches.entries()) {
    for (const cache of caches) for (const key of keys) await warm(cache, key, round);
    await writer.invalidate(keys);
    const values = await Promise.all(
      caches.flatMap((cache) => keys.map((key) => cache.get(key, () => round + 1))),
    );
    expect(values).toEqual(Array(16).fill(round + 1));
  }
});
