import { execFile } from 'node:child_process';
import { realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { programPath } from '../../scripts/programs.mjs';
import { type Address, host } from './ports.ts';
import { type ServerProcess, startServer } from './server-process.ts';

export interface PostgresAccess {
  url: string;
  /** For `new pg.Pool(config)`. */
  config: Address & { user: string; database: string };
  /** Runs SQL on a connection of its own and gives the rows. */
  query<Row = Record<string, unknown>>(sql: string, params?: unknown[]): Promise<Row[]>;
}

/** `pause()` stops new connections only; use a proxy to silence open ones. */
export interface PostgresServer extends ServerProcess, PostgresAccess {}

export function postgresAccess(port: number): PostgresAccess {
  const config = { host, port, user: 'postgres', database: 'postgres' };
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

/** `kill()` and `restart()` shut down without a checkpoint, so the next start recovers from the log. */
export async function startPostgres(
  options: { settings?: Record<string, string | number> } = {},
): Promise<PostgresServer> {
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
        ...options.settings,
      };
      const flags = Object.entries(settings).flatMap(([key, value]) => ['-c', `${key}=${value}`]);
      return { path: join(dirname(initdb), 'postgres'), args: ['-D', data, ...flags] };
    },
    isReady: (log) => log.includes('ready to accept connections'),
  });
  return Object.assign(server, postgresAccess(server.port));
}
