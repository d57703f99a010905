import { bareDynamo, bareMemcached, barePostgres, bentoCache, keyv } from '../contenders/caches.mjs';
import { expiringMap, rateLimiterFlexible } from '../contenders/counters.mjs';
import { leaseCache } from '../contenders/leasekit.mjs';
import { bareDynamoLock, barePostgresLock, leasekitLocks, verrou } from '../contenders/locks.mjs';
import { atLeast, bareClient, bestLibrary, versus } from '../report/targets.mjs';
import { plain } from '../report/units.mjs';
import { hotCounter } from '../workloads/counting.mjs';
import { locking } from '../workloads/locking.mjs';
import { cacheRequests, lockRequests } from '../workloads/requests.mjs';
import { hits, misses } from '../workloads/throughput.mjs';
import { line, rateRow } from './rows.mjs';

const ratios = [versus(bestLibrary), versus(bareClient)];

const cacheTable = (title, store, ...rivals) => ({
  title,
  contenders: [leaseCache({ store }), ...rivals],
  rows: [
    rateRow(
      `${store}-hits`,
      '200 B hits, 256 in flight',
      hits,
      { keys: 2000 },
      atLeast(2, bestLibrary),
      atLeast(1, bareClient),
    ),
    rateRow(`${store}-hits-1`, '200 B hits, one at a time', hits, { keys: 2000, inFlight: 1 }, ...ratios),
    rateRow(`${store}-misses`, 'Misses, 256 in flight', misses, {}, ...ratios),
  ],
});

const requestRows = (id, workload, labels) =>
  [1, 64].map((inFlight) => ({
    id: `${id}-${inFlight}`,
    workload,
    settings: { inFlight, keys: Math.max(20, 2 * inFlight) },
    once: true,
    lines: Object.entries(labels).map(([figure, label]) =>
      line(figure, `${label}, ${inFlight === 1 ? 'one at a time' : `${inFlight} in flight`}`, plain),
    ),
  }));

export const stores = {
  name: 'stores',
  versions: {
    servers: ['memcached', 'postgres', 'redis'],
    clients: ['memcache', 'pg', '@aws-sdk/client-dynamodb', 'dynalite', 'redis'],
    peers: [
      'bentocache',
      'keyv',
      '@keyv/memcache',
      '@keyv/postgres',
      '@verrou/core',
      'knex',
      'rate-limiter-flexible',
      'ioredis',
    ],
  },
  tables: [
    cacheTable('Memcached', 'memcached', keyv('memcached'), bareMemcached),
    cacheTable('PostgreSQL', 'postgres', bentoCache({ server: 'postgres' }), keyv('postgres'), barePostgres),
    {
      title: 'PostgreSQL locks',
      contenders: [leasekitLocks({ store: 'postgres' }), verrou('postgres'), barePostgresLock],
      rows: [rateRow('postgres-locks', 'Lock and release, 256 in flight', locking, {}, ...ratios)],
    },
    {
      title: 'DynamoDB requests for each',
      contenders: [leaseCache({ store: 'dynamodb' }), bentoCache({ server: 'dynamodb' }), bareDynamo],
      rows: requestRows('dynamodb', cacheRequests, {
        hit: 'Hit',
        miss: 'Miss',
        invalidation: 'Invalidation',
      }),
    },
    {
      title: 'DynamoDB requests for each',
      contenders: [leasekitLocks({ store: 'dynamodb' }), verrou('dynamodb'), bareDynamoLock],
      rows: requestRows('dynamodb-locks', lockRequests, { requests: 'Lock and release' }),
    },
    {
      title: 'Counting on Redis',
      contenders: [expiringMap(), rateLimiterFlexible],
      rows: [
        rateRow(
          'increment',
          'One key, 4 processes, 64 in flight in each',
          hotCounter,
          { processes: 4, inFlight: 64 },
          atLeast(1, bestLibrary),
        ),
        rateRow(
          'increment-1',
          'One key, 4 processes, one at a time in each',
          hotCounter,
          { processes: 4, inFlight: 1 },
          atLeast(1, bestLibrary),
        ),
      ],
    },
  ],
};
