import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { programPath } from '../../scripts/programs.mjs';
import { host } from './ports.ts';
import { type ServerProcess, startServer } from './server-process.ts';

export interface MemcachedServer extends ServerProcess {
  /** `host:port`, as clients take it. */
  address: string;
}

export async function startMemcached(options: { args?: string[] } = {}): Promise<MemcachedServer> {
  // Memcached prints nothing when it is ready, but writes this file once it listens.
  const portFile = (dir: string) => join(dir, 'ports');
  const server = await startServer({
    name: 'memcached',
    userIfRoot: 'nobody',
    prepare: async ({ dir, port }) => ({
      path: programPath('memcached'),
      args: ['-l', host, '-p', String(port), '-U', '0', ...(options.args ?? [])],
      env: { MEMCACHED_PORT_FILENAME: portFile(dir) },
    }),
    isReady(_log, { dir }) {
      if (!existsSync(portFile(dir))) return false;
      rmSync(portFile(dir));
      return true;
    },
  });
  return Object.assign(server, { address: `${host}:${server.port}` });
}
