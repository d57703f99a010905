import { existsSync } from 'node:fs';
import { ListTablesCommand } from '@aws-sdk/client-dynamodb';
import { Memcache } from 'memcache';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startChild } from './child.ts';
import { startDynamo } from './dynamo-server.ts';
import { startMemcached } from './memcached-server.ts';
import { startPgBouncer } from './pgbouncer-server.ts';
import { startPostgres } from './postgres-server.ts';
import { clientNames, connect } from './redis-clients.ts';
import { startCluster } from './redis-cluster.ts';
import { startSentinel } from './redis-sentinel.ts';
import { flavors, isPrimary, startRedis } from './redis-server.ts';

async function started(starting) {
  const server = await starting;
  onTestFinished(() => server.stop());
  return server;
}

async function expectClientsToWork(names, target, options?) {
  for (const name of names) {
    const { client, close } = await connect(name, target, options);
    await client.set(name, 'value');
    expect(await client.get(name), name).toBe('value');
    await close();
    await close();
  }
}

const withoutGlide = clientNames.filter((name) => name !== 'glide');

describe.each(flavors)('%s', (flavor) => {
  test('one node serves every client and restarts from its snapshot', async () => {
    const server = await started(startRedis({ flavor }));
    expect((await server.command('INFO', 'server')).includes('server_name:valkey')).toBe(flavor === 'valkey');
    await expectClientsToWork(clientNames, server);
    await server.command('SAVE');
    await server.command('DEL', 'glide');
    server.pause();
    await server.restart();
    expect(await server.command('GET', 'glide')).toBe('value');
  });

  test('a cluster serves every client', async () => {
    const cluster = await started(startCluster({ flavor, replicas: flavor === 'redis' ? 1 : 0 }));
    await expectClientsToWork(clientNames, cluster);
    await expectClientsToWork(withoutGlide, cluster, { keyPrefix: 'p:' });
    const keys = await Promise.all(cluster.primaries.map((node) => node.command('KEYS', 'p:*')));
    expect(keys.flat()).toHaveLength(3);
  });

  test('a sentinel set serves its clients and fails over', async () => {
    const set = await started(startSentinel({ flavor }));
    await expectClientsToWork(withoutGlide, set, { keyPrefix: 'p:' });
    expect(await set.primary.command('KEYS', 'p:*')).toHaveLength(3);
    expect(await set.failover()).toBe(set.replica);
    expect(await isPrimary(set.replica)).toBe(true);
  });
});

test('clients log in, and reject a wrong password', async () => {
  const server = await started(startRedis({ args: ['--requirepass', 'admin'] }));
  await server.command('ACL', 'SETUSER', 'app', 'on', '>right', '~*', '&*', '+@all');
  await expectClientsToWork(clientNames, server, { username: 'app', password: 'right' });
  for (const name of clientNames) {
    await expect(connect(name, server, { username: 'app', password: 'wrong' }), name).rejects.toThrow();
  }
});

test('a server that cannot start says why', async () => {
  await expect(startRedis({ args: ['--no-such-setting', '1'] })).rejects.toThrow(/no-such-setting/);
});

test('PostgreSQL keeps its rows over a restart, and answers through PgBouncer', async () => {
  const postgres = await started(startPostgres());
  await postgres.query('create table t (n int); insert into t values (1)');
  await postgres.restart();
  expect(await postgres.query('show wal_level')).toEqual([{ wal_level: 'logical' }]);
  const pooler = await started(startPgBouncer(postgres));
  expect(await pooler.query('select n from t where n = $1', [1])).toEqual([{ n: 1 }]);
});

test('Memcached is empty after a restart', async () => {
  const server = await started(startMemcached());
  const before = new Memcache(server.address);
  expect(await before.set('key', 'value')).toBe(true);
  await before.disconnect();
  await server.restart();
  const after = new Memcache(server.address);
  expect(await after.add('key', 'value')).toBe(true);
  await after.disconnect();
});

test('Dynalite answers the SDK', async () => {
  const { client } = await started(startDynamo());
  expect((await client.send(new ListTablesCommand({}))).TableNames).toEqual([]);
});

test('a server and its directory go when the process that started it is killed', async () => {
  const child = startChild(new URL('./servers.worker.ts', import.meta.url));
  onTestFinished(() => child.kill());
  child.send('start');
  const { dir, port } = await child.next();
  expect(await child.kill()).toEqual({ code: null, signal: 'SIGKILL' });
  await expect.poll(() => existsSync(dir)).toBe(false);
  await expect(connect('ioredis', { host: '127.0.0.1', port })).rejects.toThrow(/ECONNREFUSED/);
  await expect(child.next()).rejects.toThrow(/exited/);
});
