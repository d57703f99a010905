import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { realpathSync, renameSync, rmSync, statSync } from 'node:fs';
import { connect } from 'node:net';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { programPath } from '../../../scripts/programs.mjs';
import type { Address } from '../../support/ports.ts';
import type { PostgresServer } from '../../support/postgres-server.ts';
import { startProxy } from '../../support/proxy.ts';
import { until } from '../../support/until.ts';
import { LOGIN, TABLE } from '../worker/connect.ts';
import { addressOf } from './redis.ts';
import type { Faults, Site } from './site.ts';

async function behindProxy(server: Address & { stop(): Promise<void> }, faults: Faults): Promise<Site> {
  const proxy = await startProxy(server);
  return { access: { target: addressOf(proxy) }, proxies: [proxy], faults, stop: server.stop };
}

async function tellMemcached({ host, port }: Address, commands: string): Promise<string> {
  const socket = connect({ host, port }).setEncoding('latin1');
  let reply = '';
  socket.on('data', (text) => {
    reply += text;
  });
  socket.write(`${commands}quit\r\n`);
  await once(socket, 'close');
  return reply;
}

export async function memcachedSite(): Promise<Site> {
  const { startMemcached } = await import('../../support/memcached-server.ts');
  // One plain LRU list for each size, so that a flood pushes out hot items too.
  const server = await startMemcached({ args: ['-m', '4', '-o', 'no_lru_maintainer'] });
  const evictions = async () =>
    Number(/STAT evictions (\d+)/.exec(await tellMemcached(server, 'stats\r\n'))[1]);
  let serial = 0;
  const junk = (_, index: number) => {
    const bytes = 100 + (index % 5) * 50;
    return `set junk${serial++} 0 0 ${bytes} noreply\r\n${'x'.repeat(bytes)}\r\n`;
  };
  return behindProxy(server, {
    async restart({ atEdge, random }) {
      await atEdge('loss', server.kill);
      await sleep(random.pick([0, 500, 1500]));
      await server.restart();
    },
    evict: ({ atEdge }) =>
      atEdge('loss', async () => {
        const enough = (await evictions()) + 100_000;
        await until('evictions', async () => {
          await tellMemcached(server, Array.from({ length: 10_000 }, junk).join(''));
          return (await evictions()) >= enough;
        });
        // Else the junk would go on pushing records out.
        await tellMemcached(server, 'flush_all\r\n');
        await sleep(1100);
      }),
  });
}

export async function dynamoSite(): Promise<Site> {
  const { startDynamo } = await import('../../support/dynamo-server.ts');
  const { createTable } = await import('../../../src/dynamodb.ts');
  const server = await startDynamo();
  await createTable(server.client, { table: TABLE });
  return behindProxy(server, {});
}

/** Gives a function that puts the backup in place of the stopped server's data. */
async function backUp({ dir, host, port }: PostgresServer): Promise<() => void> {
  const [data, backup] = [join(dir, 'data'), join(dir, 'backup')];
  const program = join(dirname(realpathSync(programPath('postgres'))), 'pg_basebackup');
  const args = [
    '-h',
    host,
    '-p',
    `${port}`,
    '-U',
    'postgres',
    '-D',
    backup,
    '-c',
    'fast',
    '-X',
    'fetch',
    '-N',
  ];
  const { uid, gid } = statSync(data);
  await promisify(execFile)(program, args, { uid, gid, cwd: dir });
  return () => {
    rmSync(data, { recursive: true, maxRetries: 5 });
    renameSync(backup, data);
  };
}

export async function postgresSite(): Promise<Site> {
  const { startPostgres } = await import('../../support/postgres-server.ts');
  const { TABLES_SQL } = await import('../../../src/postgres.ts');
  const server = await startPostgres({ settings: { wal_keep_size: '64MB' } });
  const rights = ['SELECT', 'INSERT', 'UPDATE', 'DELETE'];
  const grant = `GRANT ${rights} ON leasekit_records TO ${LOGIN.username}`;
  await server.query(TABLES_SQL);
  await server.query(`CREATE ROLE ${LOGIN.username} LOGIN; ${grant}`);
  return behindProxy(server, {
    /** From a backup, as a lagging standby would be; or from its own log, which loses and excuses nothing. */
    async restart({ random, atEdge }) {
      if (random.chance(0.5)) {
        const restore = await backUp(server);
        await sleep(random.int(200, 700));
        await atEdge('loss', server.kill);
        restore();
      } else await server.kill();
      await sleep(random.pick([0, 500, 1500]));
      await server.restart();
    },
    async acl({ random }) {
      await server.query(`REVOKE ${random.pick(rights)} ON leasekit_records FROM ${LOGIN.username}`);
      await sleep(random.pick([500, 1500]));
      await server.query(grant);
    },
  });
}
