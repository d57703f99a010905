import { bareLru, bentoCache, cacheManager, cachified } from '../contenders/caches.mjs';
import { leaseCache } from '../contenders/leasekit.mjs';
import { atLeast, atMost, bestLibrary, noMoreThan, rival, versus } from '../report/targets.mjs';
import { count, milliseconds, percent, perSecond } from '../report/units.mjs';
import { highest } from '../runner/statistics.mjs';
import { readAfterInvalidation } from '../workloads/races.mjs';
import { hits } from '../workloads/throughput.mjs';
import { fanOut, skewed } from '../workloads/tier.mjs';
import { line, rateRow } from './rows.mjs';

const tier = { memory: true };
const shared = [leaseCache({ options: tier }), bentoCache(tier), cacheManager(tier)];
const library = (times) => atLeast(times, bestLibrary);
const memoryHits = (id, label, settings, ...targets) =>
  rateRow(id, label, hits, { inFlight: 1, fromMemory: true, ...settings }, ...targets);

const speed = [
  memoryHits('hits', '200 B', {}, library(10), atLeast(0.5, rival('bare', 'bare LRU'))),
  memoryHits('hits-10kb', '10 KB', { value: '10 KB', keys: 2000 }, library(5)),
  memoryHits('hits-dates', 'With two Dates', { value: 'dates' }, library(5)),
];

const coherence = [
  {
    id: 'zipf',
    workload: skewed,
    settings: { processes: 4, keys: 10_000, inFlight: 64 },
    quick: { keys: 1000 },
    lines: [
      line('rate', 'Zipf reads, 1% invalidations, 4 processes', perSecond, library(3)),
      { ...line('staleReads', 'Stale among them', percent, noMoreThan(0)), combine: highest },
    ],
  },
  {
    id: 'read-after-invalidation',
    workload: readAfterInvalidation,
    settings: { times: 200 },
    quick: { times: 20 },
    needs: ['distantRedis'],
    once: true,
    lines: [line('stale', "Stale in 200 reads right after another's invalidation", count, noMoreThan(0))],
  },
];

const withoutTier = rival('no-tier', 'no tier');
const membersRow = (members) => ({
  id: `members-${members}`,
  workload: fanOut,
  settings: { members, processes: 1 + Math.min(members, 8) },
  rounds: 3,
  lines: [
    line(
      'p50',
      `${members} members`,
      milliseconds,
      members === 8 ? atMost(4, withoutTier) : versus(withoutTier),
    ),
  ],
});

export const memory = {
  name: 'memory',
  versions: {
    servers: ['redis'],
    clients: ['redis'],
    peers: ['bentocache', 'cache-manager', '@epic-web/cachified', 'lru-cache', 'ioredis'],
  },
  tables: [
    { title: 'Memory hits', contenders: [...shared, cachified(tier), bareLru], rows: speed },
    { title: 'Between processes', contenders: shared, rows: coherence },
    {
      title: '`invalidate`, p50',
      contenders: [
        leaseCache({ label: 'With the tier' }),
        leaseCache({ id: 'no-tier', label: 'Without', settings: { members: 0, processes: 1 } }),
      ],
      rows: [2, 4, 8, 16, 32, 64].map(membersRow),
    },
  ],
};
