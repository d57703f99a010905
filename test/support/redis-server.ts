import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { programPath } from '../../scripts/programs.mjs';
import type { Certificate } from './certificates.ts';
import { freePort, host } from './ports.ts';
import { type ServerProcess, startServer } from './server-process.ts';
import { until } from './until.ts';

export const flavors = ['redis', 'valkey'] as const;
export type Flavor = (typeof flavors)[number];

export interface RedisServer extends ServerProcess {
  url: string;
  /** Runs one command on a connection of its own, and gives the RESP2 reply. */
  command<Reply = unknown>(name: string, ...args: (string | number | Buffer)[]): Promise<Reply>;
}

/** The ACL rules for commands in docs/clients.md. */
export const DOCUMENTED_COMMANDS =
  '+@connection +eval +evalsha +info +time +get +mget +getrange +exists +type +set +setrange +del +pexpire ' +
  '+hmget +hgetall +hset +hdel +scan +publish +subscribe +unsubscribe';

export interface RedisOptions {
  flavor?: Flavor;
  /** Extra arguments, such as `['--maxmemory', '2mb']`. */
  args?: string[];
  /** Lines for the configuration file. */
  config?: string[];
  /** A node of a Cluster, with a free port for its bus. */
  clustered?: boolean;
  /** Speaks only TLS. Add `--tls-auth-clients yes` to demand a certificate of each client. */
  tls?: Certificate;
}

function listening(port: number, tls: Certificate | undefined): string[] {
  if (!tls) return [`port ${port}`];
  const { ca, cert, key } = tls.files;
  const files = [`tls-ca-cert-file ${ca}`, `tls-cert-file ${cert}`, `tls-key-file ${key}`];
  const peers = ['tls-auth-clients no', 'tls-replication yes', 'tls-cluster yes'];
  return ['port 0', `tls-port ${port}`, ...files, ...peers];
}

/** Snapshots are written only by an explicit SAVE; `restart()` loads the last one. */
export async function startRedis(options: RedisOptions = {}): Promise<RedisServer> {
  const { flavor = 'redis', args = [], config = [], clustered, tls } = options;
  const { Redis } = await import('ioredis');
  const isSentinel = args.includes('--sentinel');
  const password = args.includes('--requirepass') ? args[args.indexOf('--requirepass') + 1] : undefined;
  const server = await startServer({
    name: flavor,
    async prepare({ dir, port }) {
      const file = join(dir, 'server.conf');
      const defaults = ['save ""', 'repl-diskless-sync-delay 0', 'repl-ping-replica-period 1'];
      if (clustered) defaults.push('cluster-enabled yes', `cluster-port ${await freePort()}`);
      writeFileSync(file, [`bind ${host}`, ...listening(port, tls), ...defaults, ...config, ''].join('\n'));
      return { path: programPath(flavor), args: [file, ...args] };
    },
    isReady: (log) => log.includes(isSentinel ? 'Sentinel ID is' : 'Ready to accept connections'),
  });

  async function command<Reply>(name: string, ...rest: (string | number | Buffer)[]) {
    const client = new Redis({
      host,
      port: server.port,
      password,
      // Some tests give the server a certificate for another name.
      tls: tls && { ...tls.pem, checkServerIdentity: () => undefined },
      protocol: 2,
      enableReadyCheck: false,
      disableClientInfo: true,
      retryStrategy: null,
      commandTimeout: 20_000,
      disconnectTimeout: 0,
    }).on('error', () => {});
    try {
      return (await client.call(name, ...rest)) as Reply;
    } finally {
      client.disconnect();
    }
  }
  return Object.assign(server, { url: `${tls ? 'rediss' : 'redis'}://${host}:${server.port}`, command });
}

export async function isPrimary(node: RedisServer): Promise<boolean> {
  return (await node.command<string[]>('ROLE'))[0] === 'master';
}

/** Waits until a replica has its primary's data and follows its writes. */
export async function untilReplicating(replica: RedisServer): Promise<void> {
  await until('a replica to catch up', async () => {
    const info = await replica.command<string>('INFO', 'replication');
    return info.includes('master_link_status:up') && /slave_repl_offset:[1-9]/.test(info);
  });
}
