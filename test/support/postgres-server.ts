import { execFile } from 'node:child_process';
import { chownSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { programPath } from '../../scripts/programs.mjs';
import type { Certificate } from './certificates.ts';
import { type Address, host } from './ports.ts';
import { type Place, type ServerProcess, startServer } from './server-process.ts';

export interface PostgresAccess {
  url: string;
  /** For `new pg.Pool(config)`. */
  config: Address & { user: string; database: string; ssl?: Certificate['pem'] };
  /** Runs SQL on a connection of its own and gives the rows. */
  query<Row = Record<string, unknown>>(sql: string, params?: unknown[]): Promise<Row[]>;
}

/** `pause()` stops new connections only; use a proxy to silence open ones. */
export interface PostgresServer extends ServerProcess, PostgresAccess {}

export function postgresAccess(port: number, tls?: Certificate): PostgresAccess {
  const config = { host, port, user: 'postgres', database: 'postgres', ...(tls && { ssl: tls.pem }) };
  return {
    url: `postgres://postgres@${host}:${port}/postgres`,
    config,
    async query(sql, params) {
      const client = new pg.Client(config).on('error', () => {});
      await client.connect();
      try {
        const results = await client.query(sql, params);
        return [results].flat().at(-1)?.rows ?? [];
      } finally {
        await client.end();
      }
    },
  };
}

export interface PostgresOptions {
  settings?: Record<string, string | number>;
  /** Admits only TLS. Roles other than `postgres` also need their password and a certificate in their name. */
  tls?: Certificate;
}

function requireTls(data: string, { files, pem }: Certificate, user: Place['user']) {
  // The server takes only a key that is its own.
  const key = join(data, 'server.key');
  writeFileSync(key, pem.key, { mode: 0o600 });
  chownSync(key, user.uid ?? -1, user.gid ?? -1);
  const rules = ['postgres all trust', 'all all scram-sha-256 clientcert=verify-full'];
  writeFileSync(join(data, 'pg_hba.conf'), rules.map((rule) => `hostssl all ${rule}\n`).join(''));
  return { ssl: 'on', ssl_ca_file: files.ca, ssl_cert_file: files.cert };
}

/** `kill()` and `restart()` shut down without a checkpoint, so the next start recovers from the log. */
export async function startPostgres(options: PostgresOptions = {}): Promise<PostgresServer> {
  const initdb = realpathSync(programPath('postgres'));
  const server = await startServer({
    name: 'postgres',
    userIfRoot: 'postgres',
    // SIGKILL would leave the backends and the shared memory behind.
    killSignal: 'SIGQUIT',
    async prepare({ dir, port, user }) {
      const data = join(dir, 'data');
      const initArgs = [
        '-D',
        data,
        '-A',
        'trust',
        '-U',
        'postgres',
        '-E',
        'UTF8',
        '--no-locale',
        '--no-sync',
      ];
      await promisify(execFile)(initdb, initArgs, { ...user, cwd: dir });
      const settings = {
        listen_addresses: host,
        port,
        unix_socket_directories: '',
        wal_level: 'logical',
        fsync: 'off',
        ...(options.tls && requireTls(data, options.tls, user)),
        ...options.settings,
      };
      const flags = Object.entries(settings).flatMap(([key, value]) => ['-c', `${key}=${value}`]);
      return { path: join(dirname(initdb), 'postgres'), args: ['-D', data, ...flags] };
    },
    isReady: (log) => /ready to accept (read.only )?connections/.test(log),
  });
  return Object.assign(server, postgresAccess(server.port, options.tls));
}
