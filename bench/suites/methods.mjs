import { clientNames } from '../../test/support/redis-clients.ts';
import { compact } from '../report/units.mjs';
import { everyClass, everyMethod, methods as publicMethods, wholeInstance } from '../workloads/methods.mjs';
import { line } from './rows.mjs';

const on = (store, settings) =>
  everyClass({ id: store, label: store.replace('-cluster', ', Cluster'), store, settings });

export const methods = {
  name: 'methods',
  versions: {
    servers: ['redis', 'memcached', 'postgres'],
    clients: [
      'ioredis',
      'iovalkey',
      'redis',
      '@valkey/valkey-glide',
      'memcache',
      'pg',
      '@aws-sdk/client-dynamodb',
      'dynalite',
    ],
  },
  tables: [
    {
      title: 'Calls a second',
      contenders: [
        on('in-process'),
        ...clientNames.map((client) => on(client)),
        ...clientNames.map((client) => on(`${client}-cluster`)),
        on('memcached', { lacks: ['locks', 'clear'] }),
        on('postgres'),
        on('dynamodb', { inFlight: 8 }),
      ],
      rows: [
        // First, since `clear` scans whatever else the store holds.
        {
          id: 'instance',
          workload: wholeInstance,
          rounds: 3,
          lines: [
            line('clear', '`cache.clear` (100 keys)', compact),
            ...['cache', 'locks', 'map'].map((of) => line(of, `\`${of}.close\``, compact)),
          ],
        },
        {
          id: 'calls',
          workload: everyMethod,
          settings: { inFlight: 64 },
          rounds: 3,
          lines: publicMethods.map(({ id, of, name }) =>
            line(id, `${of}.${name}`.replace(/^[\w.]+/, '`$&`'), compact),
          ),
        },
      ],
    },
  ],
};
