import { bareRedis, bentoCache } from '../contenders/caches.mjs';
import { leaseCache } from '../contenders/leasekit.mjs';
import { timelineChart } from '../report/charts.mjs';
import { atMost, noMoreThan, rival, versus } from '../report/targets.mjs';
import { count, milliseconds, percent, perSecond } from '../report/units.mjs';
import { hotRows, queryMs } from '../workloads/database.mjs';
import { massExpiry } from '../workloads/expiry.mjs';
import { line } from './rows.mjs';

const cacheAside = { ...bareRedis, label: 'Cache-aside' };
const damped = leaseCache({
  id: 'damped',
  label: 'leasekit, `staleMs` and `minLoadIntervalMs`',
  options: { staleMs: 10_000, minLoadIntervalMs: 1000 },
  settings: { settleMs: 1100 },
});
const forBoth = (target) => ['leasekit', 'damped'].map(target);
const onPostgres = { workload: hotRows, needs: ['postgres'], once: true, quick: { ms: 2000 } };

const hotKeys = {
  ...onPostgres,
  id: 'hot-keys',
  settings: {
    processes: 5,
    poolSize: 40,
    ms: 10_000,
    hotKeys: 10,
    hotMs: 2000,
    readsPerSecond: 12_000,
    writesPerSecond: 20,
  },
  lines: [
    line(
      'peak',
      'Peak database queries',
      perSecond,
      ...forBoth((id) => atMost(1 / 26, rival('bare', 'cache-aside'), id)),
    ),
    line('leftStale', 'Keys left stale, of 50', count, ...forBoth((id) => noMoreThan(0, id))),
    line('staleReads', 'Stale reads', percent, noMoreThan(0)),
    line('p99', 'Read time, p99', milliseconds),
  ],
};

const churn = {
  ...onPostgres,
  id: 'churn',
  settings: {
    processes: 9,
    poolSize: 15,
    ms: 4000,
    hotKeys: 1,
    hotMs: 4000,
    readsPerSecond: 800,
    writesPerSecond: 200,
  },
  lines: [
    line('p99', 'Read time, p99', milliseconds, noMoreThan(4 * queryMs)),
    line('peak', 'Peak database queries', perSecond),
    line('staleReads', 'Stale reads', percent, noMoreThan(0)),
  ],
};

const jitter = {
  id: 'jitter',
  workload: massExpiry,
  settings: { keys: 10_000, ttlMs: 4000 },
  quick: { keys: 1000, ttlMs: 1000 },
  once: true,
  lines: [
    line(
      'peak',
      'Peak reloads',
      perSecond,
      ...['leasekit', 'wide'].map((id) => versus(rival('exact', 'no jitter'), id)),
    ),
  ],
};

export const herds = {
  name: 'herds',
  versions: { servers: ['redis', 'postgres'], clients: ['redis', 'pg'], peers: ['bentocache', 'ioredis'] },
  chart: { file: 'database-queries.svg', description: 'Database queries a second', draw: timelineChart },
  tables: [
    { title: 'Hot keys', contenders: [leaseCache(), damped, bentoCache(), cacheAside], rows: [hotKeys] },
    {
      title: 'A key that changes faster than it loads',
      contenders: [leaseCache(), bentoCache()],
      rows: [churn],
    },
    {
      title: '10,000 keys cached at once for 4 s',
      contenders: [
        leaseCache({ id: 'exact', label: '`jitterMs: 0`', settings: { jitterShare: 0 } }),
        leaseCache({ label: 'Default jitter' }),
        leaseCache({ id: 'wide', label: '`jitterMs: 2000`', settings: { jitterShare: 0.5 } }),
      ],
      rows: [jitter],
    },
  ],
};
