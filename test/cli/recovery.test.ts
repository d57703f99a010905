import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Locks } from '../../src/index.ts';
import { createTables, postgresStore } from '../../src/postgres.ts';
import { started } from '../stores/redis/setups.ts';
import { startPostgres } from '../support/postgres-server.ts';
import { startProxy, type TcpProxy } from '../support/proxy.ts';
import { startCluster } from '../support/redis-cluster.ts';
import { isPrimary, startRedis } from '../support/redis-server.ts';
import { until } from '../support/until.ts';
import { installCommand } from './command.ts';

const { start, project } = installCommand();
const SUCCESS = { code: 0, stdout: 'ran\n' };

function run(client: string, url: string, options: string[], script = 'echo ran') {
  return start(['run', 'job', '--url', url, ...options, '--', 'sh', '-c', script], { cwd: project(client) });
}

/** Starts a job that ends when its stdin does. */
async function holding(client: string, url: string, options: string[] = []) {
  const running = run(client, url, options, 'echo ran; cat');
  await running.printed(/ran/);
  return running;
}

async function proxiedRedis() {
  const server = await started(startRedis());
  const proxy = await started(startProxy(server));
  return { server, proxy, url: `redis://127.0.0.1:${proxy.port}` };
}

/** As after a NAT drop: new connections work. */
function silenceOpenConnections(proxy: TcpProxy) {
  const open = new Set(proxy.connections());
  return proxy.silence((connection) => open.has(connection));
}

describe('Redis', () => {
  test('a signal ends the attempts to record a success', async () => {
    const { server, url } = await proxiedRedis();
    const job = run(
      'ioredis',
      url,
      ['--once', '1h', '--lease', '1h', '--timeout', '2s'],
      'trap "exit 0" TERM; echo ran; cat',
    );
    await job.printed(/ran/);
    await server.command('CONFIG', 'SET', 'maxmemory', '1');
    job.child.kill('SIGTERM');
    job.child.stdin.end();
    expect(await job.ended).toMatchObject({
      code: 69,
      stderr: expect.stringContaining('could not be recorded'),
    });
  });

  test.each(['ioredis', 'redis'])(
    '%s: a job outlives an outage that refuses many attempts to reconnect',
    async (client) => {
      const { proxy, url } = await proxiedRedis();
      const job = await holding(client, url);
      let attempts = 0;
      const count = () => attempts++;
      subscribe('net.server.socket', count);
      onTestFinished(() => void unsubscribe('net.server.socket', count));
      const outage = proxy.refuse();
      await until('20 attempts', () => attempts >= 20 || job.child.exitCode !== null);
      outage.release();
      job.child.stdin.end();
      expect(await job.ended).toEqual({ ...SUCCESS, stderr: '' });
    },
  );

  test.each(['ioredis'])(
    '%s: a job outlives a silent connection, however long --timeout is',
    async (client) => {
      const { proxy, url } = await proxiedRedis();
      const job = await holding(client, url, ['--timeout', '1m', '--lease', '20s']);
      const known = new Set(proxy.connections());
      silenceOpenConnections(proxy);
      const hasRenewed = () =>
        proxy.connections().some((each) => !known.has(each) && /eval/i.test(each.sent));
      await until('a renewal on a new connection', () => hasRenewed() || job.child.exitCode !== null);
      job.child.stdin.end();
      expect(await job.ended).toEqual({ ...SUCCESS, stderr: '' });
    },
  );

  test.each(['iovalkey', 'redis'])(
    '%s: a standby takes over after its connections fell silent',
    async (client) => {
      const { server, proxy, url } = await proxiedRedis();
      const job = await holding('ioredis', server.url);
      const standby = run(client, url, ['--wait', '15s', '--timeout', '1s']);
      await until('it to wait', () => proxy.connections().some(({ subscribed }) => subscribed));
      await silenceOpenConnections(proxy).reached;
      job.child.stdin.end();
      expect(await standby.ended).toMatchObject(SUCCESS);
    },
  );

  test('node-redis 5.8: a standby outlasts a reconnection that gets no answer for a while', async () => {
    const { server, proxy, url } = await proxiedRedis();
    const job = await holding('ioredis', server.url);
    const standby = run('redis=node-redis-5', url, ['--wait', '15s', '--timeout', '1s']);
    await until('it to wait', () => proxy.connections().some(({ subscribed }) => subscribed));
    const outage = proxy.silence();
    proxy.reset();
    await standby.printed(/Still waiting/, 'stderr');
    outage.release();
    job.child.stdin.end();
    expect(await standby.ended).toMatchObject(SUCCESS);
  });

  test.each(['ioredis', 'redis'])('%s: an idle connection is kept', async (client) => {
    const { proxy, url } = await proxiedRedis();
    const job = run(client, url, ['--lease', '1h', '--timeout', '1s'], 'echo ran; sleep 2.2');
    await job.printed(/ran/);
    const connections = proxy.connections();
    const seen = proxy.watch();
    expect(await job.ended).toEqual({ ...SUCCESS, stderr: '' });
    expect(connections).toEqual(expect.arrayContaining([...seen]));
  });

  test.each(['ioredis'])(
    '%s: a standby takes over after a hung Cluster primary was replaced',
    async (client) => {
      const cluster = await started(startCluster({ replicas: 1 }));
      const job = await holding('ioredis', cluster.nodes[0].url, ['--lease', '4s']);
      const sizes = await Promise.all(cluster.primaries.map((node) => node.command('DBSIZE')));
      const shard = sizes.findIndex(Boolean);
      const standby = run(client, cluster.primaries[shard].url, ['--wait', '18s', '--timeout', '1s']);
      await until('it to wait', async () => {
        const channels = await Promise.all(cluster.nodes.map((node) => node.command('PUBSUB', 'CHANNELS')));
        return channels.flat().length > 0;
      });
      cluster.primaries[shard].pause();
      await until('the promotion', () => isPrimary(cluster.replicas[shard]));
      expect((await job.ended).code).toBe(76);
      expect(await standby.ended).toMatchObject(SUCCESS);
    },
    60_000,
  );
});

describe('PostgreSQL', () => {
  async function standingBy() {
    const server = await started(startPostgres());
    const proxy = await started(startProxy(server));
    const pool = new pg.Pool(server.config);
    onTestFinished(() => pool.end());
    await createTables(pool);
    const locks = new Locks({ store: postgresStore(pool), prefix: 'leasekit', storeTimeoutMs: 10_000 });
    const lease = await locks.acquire('job', { leaseMs: 120_000 });
    const url = server.url.replace(`:${server.port}`, `:${proxy.port}`);
    const standby = run('pg', url, ['--wait', '20s', '--timeout', '1s']);
    const polls = () =>
      proxy.connections().reduce((n, { sent }) => n + sent.split('leasekit:').length - 1, 0);
    await until('it to wait', () => polls() >= 3);
    return { proxy, pool, lease, standby };
  }

  test('a standby takes over after more connections fell silent than its pool has', async () => {
    const { proxy, lease, standby } = await standingBy();
    const silent = new Set();
    proxy.silence((each) => {
      if (silent.size < 4 && each.sent.includes('leasekit:')) silent.add(each);
      return silent.has(each);
    });
    await until('four silent connections', () => silent.size === 4);
    await lease.release();
    expect(await standby.ended).toMatchObject(SUCCESS);
  });

  test('statements that wait for a locked table do not pile up on the server', async () => {
    const { proxy, pool, lease, standby } = await standingBy();
    const locker = await pool.connect();
    onTestFinished(() => locker.release(true));
    await locker.query('BEGIN; LOCK leasekit_records');
    const waiting = async () => (await pool.query('SELECT pid FROM pg_locks WHERE NOT granted')).rowCount;
    const looks = proxy.watch(({ sent }) => sent.includes('pg_locks'));
    await until('several looks for a lock', () => looks.size >= 5);
    expect(await waiting()).toBeLessThanOrEqual(2);
    await locker.query('COMMIT');
    await lease.release();
    expect(await standby.ended).toMatchObject(SUCCESS);
  });
});
