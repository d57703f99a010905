import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { programPath } from '../../scripts/programs.mjs';
import { type Address, freePort, host } from './ports.ts';
import { type ServerProcess, startServer } from './server-process.ts';

/** A proxy that spreads keys over test servers, and sends a script to the one that holds its first key. */
export function startTwemproxy(shards: Address[]): Promise<ServerProcess> {
  return startServer({
    name: 'twemproxy',
    async prepare({ dir, port }) {
      const lines = [
        'pool:',
        `  listen: ${host}:${port}`,
        '  redis: true',
        '  hash: murmur',
        '  hash_tag: "{}"',
        '  distribution: modula',
        '  servers:',
        ...shards.map((shard) => `    - ${shard.host}:${shard.port}:1`),
      ];
      const file = join(dir, 'twemproxy.yml');
      writeFileSync(file, `${lines.join('\n')}\n`);
      const stats = ['--stats-addr', host, '--stats-port', String(await freePort())];
      return {
        path: programPath('twemproxy'),
        args: ['--conf-file', file, '--output', join(dir, 'server.log'), ...stats],
      };
    },
    // It logs nothing once it listens, a moment later, so its clients must retry.
    isReady: (log) => log.includes('started on pid'),
  });
}
