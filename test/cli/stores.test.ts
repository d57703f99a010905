import { Memcache } from 'memcache';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { LeaseCache, redisStore } from '../../src/index.ts';
import { memcachedStore } from '../../src/memcached.ts';
import { postgresStore } from '../../src/postgres.ts';
import { started } from '../stores/redis/setups.ts';
import { startMemcached } from '../support/memcached-server.ts';
import { freePort } from '../support/ports.ts';
import { startPostgres } from '../support/postgres-server.ts';
import { startProxy } from '../support/proxy.ts';
import { connect } from '../support/redis-clients.ts';
import { type RedisCluster, startCluster } from '../support/redis-cluster.ts';
import { type RedisServer, startRedis } from '../support/redis-server.ts';
import { installCommand } from './command.ts';

const { leasekit, project, start } = installCommand();
const password = 'qzx/7319@#';
const encoded = encodeURIComponent(password);
let redis: RedisServer;
let cluster: RedisCluster;
/** Stands in for Valkey 9: its SELECT is WATCH, which a Cluster's only primary answers with OK. */
let selecting: RedisCluster;

beforeAll(async () => {
  [redis, cluster, selecting] = await Promise.all([
    startRedis({ flavor: 'valkey', args: ['--requirepass', password] }),
    startCluster(),
    startCluster({
      primaries: 1,
      args: ['--rename-command', 'SELECT', '', '--rename-command', 'WATCH', 'SELECT'],
    }),
  ]);
});
afterAll(() => Promise.all([redis?.stop(), cluster?.stop(), selecting?.stop()]));

async function storeOn(target, options?) {
  const { client, close } = await connect('ioredis', target, options);
  onTestFinished(close);
  return redisStore(client);
}

/** The command must see, and drop, what an application has cached there. */
async function expectSharedCache(store, url, options?) {
  const cache = new LeaseCache({
    store,
    prefix: 'shop',
    ttlMs: 60_000,
    storeTimeoutMs: 10_000,
    onError() {},
  });
  const keys = [...'abcdefgh'];
  const readAll = (value) => Promise.all(keys.map((key) => cache.get(key, () => value)));
  const common = ['--url', url, '--prefix', 'shop', '--timeout', '20s'];
  await cache.invalidate(keys);
  await readAll('old');
  expect(await leasekit(['inspect', 'a', ...common], options)).toEqual({
    code: 0,
    stdout: expect.stringContaining("'old'"),
    stderr: '',
  });
  expect(await leasekit(['invalidate', ...keys, ...common], options)).toMatchObject({ code: 0, stderr: '' });
  expect(await readAll('new')).toEqual(keys.map(() => 'new'));
  await cache.close();
}

async function expectLock(url, options?) {
  const args = ['run', 'job', '--url', url, '--timeout', '20s', '--', 'printenv', 'LEASEKIT_FENCE'];
  expect(await leasekit(args, options)).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^\d+\n$/),
    stderr: '',
  });
}

async function expectUnavailable(url, message, options?, timeout = '20s') {
  const result = await leasekit(
    ['invalidate', 'key', '--prefix', 'p', '--url', url, '--timeout', timeout],
    options,
  );
  expect(result).toEqual({ code: 69, stdout: '', stderr: expect.stringMatching(message) });
  expect(result.stderr).not.toMatch(/qzx|7319|\n +at /);
}

describe.each(['ioredis', 'iovalkey', 'redis', '@valkey/valkey-glide'])(
  'with only %s in the project',
  (client) => {
    const cwd = project(client);

    test('one node, with a password and a database', async () => {
      const url = `valkey://:${encoded}@127.0.0.1:${redis.port}/3`;
      await expectSharedCache(await storeOn(redis, { password, clientOptions: { db: 3 } }), url, { cwd });
      await expectLock(url, { cwd });
    });

    test('a Cluster, through one node', async () => {
      await expectSharedCache(await storeOn(cluster), cluster.nodes[1].url, { cwd });
      await expectLock(cluster.nodes[2].url, { cwd });
    });

    test("a Cluster gets the URL's database number, and may refuse it", async () => {
      const [node] = selecting.nodes;
      const proxy = await startProxy(node);
      onTestFinished(() => proxy.stop());
      await node.command('CONFIG', 'SET', 'cluster-announce-port', proxy.port);
      const seen = proxy.watch();
      await expectLock(`${node.url}/2`, { cwd });
      const scripts = [...seen].filter(({ sent }) => /evalsha/i.test(sent));
      expect(scripts).not.toEqual([]);
      for (const { sent } of scripts) expect(sent).toMatch(/select\r\n\$1\r\n2\r\n.*evalsha/is);

      await expectUnavailable(
        `${cluster.nodes[0].url}/2`,
        /SELECT is not allowed in cluster mode|database/i,
        { cwd },
      );
    });

    test('a closed port, a wrong password and a missing database fail', async () => {
      await expectUnavailable(
        `redis://:${encoded}@127.0.0.1:${await freePort()}`,
        /redis at 127.0.0.1:\d+: .*refused/is,
        { cwd },
      );
      await expectUnavailable(`redis://:qzx@127.0.0.1:${redis.port}`, /WRONGPASS|auth/i, { cwd });
      await expectUnavailable(`redis://:${encoded}@127.0.0.1:${redis.port}/99`, /DB index|database/i, {
        cwd,
      });
    });
  },
);

describe('a Redis user with few rights', () => {
  async function userWithout(servers: RedisServer[], ...rules: string[]) {
    for (const server of servers)
      await server.command('ACL', 'SETUSER', 'few', 'reset', 'on', '>qzx7319', '~*', '&*', '+@all', ...rules);
    return `redis://few:qzx7319@127.0.0.1:${servers[0].port}`;
  }

  test('without INFO, is told what to add to the URL', async () => {
    const server = await started(startRedis());
    const cache = new LeaseCache({
      store: await storeOn(server),
      prefix: 'p',
      ttlMs: 60_000,
      storeTimeoutMs: 10_000,
    });
    await cache.get('key', () => 'cached');
    const url = await userWithout([server], '-info');
    const inspect = (url) => leasekit(['inspect', 'key', '--prefix', 'p', '--url', url, '--timeout', '20s']);
    expect(await inspect(url)).toMatchObject({
      code: 69,
      stdout: '',
      stderr: expect.stringContaining('+info'),
    });
    expect((await inspect(`${url}?restartProtection=false`)).stdout).toContain("'cached'");
    await expectUnavailable(url, /with \?restartProtection=false/);
  });

  test('without CLUSTER SLOTS, is told so', async () => {
    const url = await userWithout(cluster.nodes, '-cluster|slots');
    const holders = await Promise.all(
      [...'abcd'].map((name) => leasekit(['holder', name, '--url', url, '--timeout', '20s'])),
    );
    expect(holders.find(({ code }) => code === 69).stderr).toContain('+cluster|slots');
  });

  test('who loses the right to renew, is told why the lease was lost', async () => {
    const server = await started(startRedis());
    const url = await userWithout([server]);
    const job = start(['run', 'job', '--url', url, '--lease', '3s', '--', 'sh', '-c', 'echo ran; cat']);
    await job.printed(/ran/);
    await server.command('ACL', 'SETUSER', 'few', '-@scripting');
    expect(await job.ended).toMatchObject({
      code: 76,
      stderr: expect.stringMatching(/was lost.*\n.*NOPERM/),
    });
  });
});

test('PostgreSQL', async () => {
  const server = await startPostgres();
  const pool = new pg.Pool(server.config);
  onTestFinished(() => pool.end().then(server.stop));
  await expectUnavailable(server.url, /createTables/);
  expect((await leasekit(['run', 'job', '--url', server.url, '--', 'true'])).stderr).toContain(
    '--create-tables',
  );
  await expectUnavailable(`postgres://nobody:${encoded}@127.0.0.1:${server.port}/postgres`, /nobody/);
  await expectUnavailable(
    `postgres://ada%40corp@127.0.0.1:${server.port}/postgres`,
    /role "ada@corp" does not/,
  );
  expect((await leasekit(['run', 'job', '--url', server.url, '--create-tables', '--', 'true'])).code).toBe(0);
  await expectLock(server.url);
  await expectSharedCache(postgresStore(pool), server.url);
});

test('Memcached, on two servers, has no locks', async () => {
  const servers = await Promise.all([startMemcached(), startMemcached()]);
  const nodes = servers.map(({ address }) => address);
  const client = new Memcache({ nodes });
  onTestFinished(() => client.disconnect().then(() => Promise.all(servers.map(({ stop }) => stop()))));
  const url = `memcached://${nodes.join(',')}`;
  await expectSharedCache(memcachedStore(client), url);
  expect(await leasekit(['demo', '--url', url, '--timeout', '20s'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('cannot carry'),
  });
  expect(await leasekit(['run', 'job', '--url', url, '--', 'echo', 'ran'])).toEqual({
    code: 69,
    stdout: '',
    stderr: expect.stringContaining('evict'),
  });
});

describe.each([
  [`redis://:${encoded}@`, 'ioredis'],
  [`postgres://me:${encoded}@`, 'pg'],
  ['memcached://', 'memcache'],
])('%s', (start, client) => {
  test('names the client to install', async () => {
    await expectUnavailable(`${start}127.0.0.1:${await freePort()}`, `npm install ${client}`, {
      cwd: project(),
    });
  });

  test('gives up on a closed port and on a silent server', async () => {
    await expectUnavailable(`${start}127.0.0.1:${await freePort()}`, /ECONNREFUSED/);
    const proxy = await startProxy(redis);
    onTestFinished(() => proxy.stop());
    proxy.silence();
    await expectUnavailable(`${start}127.0.0.1:${proxy.port}`, /answer/, undefined, '300ms');
  });
});

test('a password stays out of every kind of message', async () => {
  const url = `redis://:${encoded}@127.0.0.1:${redis.port}`;
  const lines = [
    [url],
    ['holder', 'job', `--ulr=${url}`],
    ['holder', url],
    ['holder', 'job', '--url', `redis://:${password}@127.0.0.1:${redis.port}`],
    ['holder', `--url=${url}`, `x${url}`],
    ['run', 'job', '--url', url, '--', url],
    ['run', 'job', '--url', url, '--wait', url, '--', 'true'],
  ];
  for (const line of lines) {
    const { stdout, stderr } = await leasekit(line);
    expect(stdout + stderr).toMatch(/\w/);
    expect(stdout + stderr).not.toMatch(/qzx|7319/);
  }
});
