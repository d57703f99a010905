import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { redisStore } from '../../src/index.ts';
import { RETENTION_MS } from '../../src/locks/rules.ts';
import { checkFence, createTables, postgresStore } from '../../src/postgres.ts';
import { started } from '../stores/redis/setups.ts';
import { startPgBouncer } from '../support/pgbouncer-server.ts';
import { startPostgres } from '../support/postgres-server.ts';
import { startProxy } from '../support/proxy.ts';
import { clientNames, connect } from '../support/redis-clients.ts';
import { startCluster } from '../support/redis-cluster.ts';
import { type RedisServer, startRedis } from '../support/redis-server.ts';
import { uniquePrefix } from '../support/stores.ts';
import { until } from '../support/until.ts';
import { newLocks, storeName } from './support.ts';

const fenceOf = (locks, name = 'x') => locks.withLock(name, ({ fence }) => fence);

describe('on Redis', () => {
  let server: RedisServer;
  beforeAll(async () => {
    server = await startRedis();
  });
  afterAll(() => server?.stop());

  async function open(options = {}, { name = 'ioredis', clientOptions = {} } = {}) {
    const proxy = await startProxy(server);
    const { client, close } = await connect(name, proxy, { clientOptions });
    onTestFinished(() => close().then(proxy.stop));
    return { proxy, locks: newLocks({ connection: client, prefix: uniquePrefix(), ...options }) };
  }

  test('once does not run again for the next caller while the server is too full to record it', async () => {
    const { locks } = await open({ leaseMs: 3000 });
    onTestFinished(async () => void (await server.command('CONFIG', 'SET', 'maxmemory', '0')));
    let runs = 0;
    const work = async () => {
      runs++;
      await server.command('CONFIG', 'SET', 'maxmemory', '1');
    };
    await expect(locks.once('job', work, { keepMs: 60_000 })).rejects.toThrow('may run again');
    await expect(locks.once('job', work, { keepMs: 60_000 })).rejects.toThrow('full');
    expect(runs).toBe(1);
  });

  test('fences rise across a flush, and a restart from an old snapshot', async () => {
    const prefix = uniquePrefix();
    const fences = [];
    // New instances, so that nothing but the server can remember a fence.
    const note = async () => fences.push(await fenceOf((await open({ prefix })).locks));
    await note();
    await server.command('FLUSHALL');
    await note();
    await server.command('SAVE');
    await note();
    await server.restart();
    await note();
    expect([...new Set(fences)].sort((a, b) => a - b)).toEqual(fences);
  });

  test('a lock outlives a restart that kept it', async () => {
    const prefix = uniquePrefix();
    const lease = await (await open({ prefix, leaseMs: 60_000 })).locks.acquire('x');
    await server.command('SAVE');
    await server.restart();
    const { locks } = await open({ prefix });
    expect(await locks.tryAcquire('x')).toBeUndefined();
    expect(await locks.holder('x')).toMatchObject({ fence: lease.fence });
    expect(await lease.release()).toBe(true);
  });

  test.each([
    ...clientNames.map((name) => ({ name })),
    { name: 'ioredis', clientOptions: { enableAutoPipelining: true } },
  ])('scripts may vanish before a renewal and a release: %j', async (client) => {
    const { locks } = await open({ leaseMs: 1500 }, client);
    await locks.withLock('x', async (lease) => {
      await server.command('SCRIPT', 'FLUSH');
      for (let before = Infinity; lease.remainingMs <= before && lease.remainingMs > 0; await sleep(20)) {
        before = lease.remainingMs;
      }
      await server.command('SCRIPT', 'FLUSH');
    });
    expect([await locks.holder('x'), locks.errors]).toEqual([undefined, []]);
  });

  test('a grant whose reply was lost is recognised when the client resends', async () => {
    const prefix = uniquePrefix();
    const [{ locks, proxy }, other] = [await open({ prefix }), await open({ prefix })];
    await fenceOf(locks, 'loads the script');
    const dropping = proxy.dropReplies();
    const acquiring = locks.acquire('x');
    await dropping.reached;
    const { fence } = await other.locks.holder('x');
    proxy.reset();
    dropping.release();
    expect((await acquiring).fence).toBe(fence);
  });

  test('a silent server makes calls reject, and recovery needs no action', async () => {
    const { locks, proxy } = await open({ storeTimeoutMs: 300, leaseMs: 600_000 });
    await until('a first lock', () => fenceOf(locks));
    proxy.silence();
    const calls = [locks.acquire('x'), locks.tryAcquire('y'), locks.once('z', () => {}, { keepMs: 1 })];
    for (const { reason } of await Promise.allSettled(calls)) expect(reason?.code).toBe('STORE_TIMEOUT');
    proxy.restore();
    expect(await until('recovery', () => locks.tryAcquire('x'))).toHaveProperty('fence');
  });

  test('100,000 names leave only keys that are about to expire', { timeout: 90_000 }, async () => {
    await server.command('FLUSHALL');
    const { locks } = await open();
    for (let from = 0; from < 100_000; from += 1000) {
      await Promise.all(
        Array.from({ length: 1000 }, async (_, i) => (await locks.acquire(`${from + i}`)).release()),
      );
    }
    const script = `local lasting = 0
      for _, key in ipairs(redis.call('KEYS', '*')) do
        local ms = redis.call('PTTL', key)
        if ms == -1 or ms > ${RETENTION_MS} then lasting = lasting + 1 end
      end
      return lasting`;
    expect(await server.command('EVAL', script, 0)).toBe(0);
    expect(await server.command('DBSIZE')).toBeLessThanOrEqual(100_000);
  });
});

test('on a Cluster, once looks for room on the node that will hold the success', async () => {
  const cluster = await started(startCluster());
  const { client, close } = await connect('ioredis', cluster);
  onTestFinished(close);
  const store = redisStore(client);
  const locks = newLocks({ store, prefix: 'p' });
  await until('the layout', async () => (await locks.holder('x')) ?? store.shardOf('x') !== undefined);
  const [full] = cluster.nodes;
  await full.command('CONFIG', 'SET', 'maxmemory', '1');
  const isOnFull = (kind, name) =>
    full.command('EXISTS', storeName('p', kind, name)).then(
      () => true,
      () => false,
    );
  const outcomes = new Set();
  for (let number = 0; number < 40; number++) {
    const name = `job${number}`;
    if (await isOnFull('l', name)) continue;
    const work = vi.fn();
    await locks.once(name, work, { keepMs: 60_000 }).catch(() => {});
    outcomes.add(`${(await isOnFull('o', name)) ? 'no room' : 'room'}: ${work.mock.calls.length} runs`);
  }
  expect([...outcomes].sort()).toEqual(['no room: 0 runs', 'room: 1 runs']);
}, 60_000);

test('locks and fences work behind a transaction pooler', async () => {
  const server = await startPostgres();
  const bouncer = await startPgBouncer(server);
  const pool = new pg.Pool(bouncer.config).on('error', () => {});
  onTestFinished(() => pool.end().then(bouncer.stop).then(server.stop));
  await createTables(pool);
  await pool.query('CREATE TABLE counter AS SELECT 0 AS n');
  const all = [1, 2, 3].map(() => newLocks({ store: postgresStore(pool), prefix: 'p' }));
  const increment = async ({ fence }) => {
    const client = await pool.connect();
    const { n } = (await client.query('SELECT n FROM counter')).rows[0];
    await client.query('BEGIN');
    await checkFence(client, 'counter', fence);
    await client.query(`UPDATE counter SET n = ${n + 1}; COMMIT`);
    client.release();
  };
  await Promise.all(Array.from({ length: 12 }, (_, i) => all[i % 3].withLock('x', increment)));
  expect((await pool.query('SELECT n FROM counter')).rows).toEqual([{ n: 12 }]);
});
