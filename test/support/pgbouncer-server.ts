import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { programPath } from '../../scripts/programs.mjs';
import { type Address, host } from './ports.ts';
import { type PostgresServer, postgresAccess } from './postgres-server.ts';
import { startServer } from './server-process.ts';

/** A transaction-mode pooler in front of a test server. It rotates backends, so session state is soon missed. */
export async function startPgBouncer(
  postgres: Address,
  options: { settings?: Record<string, string | number> } = {},
): Promise<PostgresServer> {
  const server = await startServer({
    name: 'pgbouncer',
    userIfRoot: 'nobody',
    async prepare({ dir, port }) {
      const settings = {
        listen_addr: host,
        listen_port: port,
        unix_socket_dir: '',
        auth_type: 'any',
        pool_mode: 'transaction',
        server_round_robin: 1,
        ...options.settings,
      };
      const lines = [
        '[databases]',
        `* = host=${postgres.host} port=${postgres.port} user=postgres`,
        '[pgbouncer]',
        ...Object.entries(settings).map(([key, value]) => `${key} = ${value}`),
      ];
      const file = join(dir, 'pgbouncer.ini');
      writeFileSync(file, `${lines.join('\n')}\n`);
      return { path: programPath('pgbouncer'), args: [file] };
    },
    isReady: (log) => log.includes('process up'),
  });
  return Object.assign(server, postgresAccess(server.port));
}
