import { clientNames } from '../../test/support/redis-clients.ts';
import { leaseCache } from '../contenders/leasekit.mjs';
import { noMoreThan } from '../report/targets.mjs';
import { megabytes } from '../report/units.mjs';
import { heap } from '../workloads/heap.mjs';
import { hits, invalidations, misses } from '../workloads/throughput.mjs';
import { line, rateRow } from './rows.mjs';

const on = (store) => leaseCache({ id: store, label: store, store });
const tier = {
  id: 'tier',
  label: 'node-redis, memory tier',
  options: { memory: true },
  settings: { readsTwice: true },
};
const bounded = [on('node-redis'), leaseCache(tier), on('in-process')];

export const clients = {
  name: 'clients',
  versions: { servers: ['redis'], clients: ['ioredis', 'iovalkey', 'redis', '@valkey/valkey-glide'] },
  tables: [
    {
      title: 'leasekit on',
      contenders: [...clientNames, 'in-process'].map(on),
      rows: [
        rateRow('hits', '200 B hits, 256 in flight', hits, {}),
        rateRow('hits-1', '200 B hits, one at a time', hits, { inFlight: 1 }),
        rateRow('misses', 'Misses, 256 in flight', misses, {}),
        rateRow('invalidations', 'Invalidations, 256 in flight', invalidations, {}),
      ].map((row) => ({ ...row, rounds: 3 })),
    },
    {
      title: 'Heap',
      contenders: bounded,
      rows: [
        {
          id: 'heap',
          workload: heap,
          settings: { keys: 1_000_000 },
          quick: { keys: 20_000 },
          once: true,
          lines: [
            line('late', 'After a million distinct keys', megabytes),
            line(
              'growth',
              'Growth over the last 500,000',
              megabytes,
              ...bounded.map(({ id }) => noMoreThan(5e6, id)),
            ),
          ],
        },
      ],
    },
  ],
};
