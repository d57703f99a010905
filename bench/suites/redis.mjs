import { bareRedis, bentoCache, cacheManager, cachified } from '../contenders/caches.mjs';
import { leaseCache } from '../contenders/leasekit.mjs';
import { barChart } from '../report/charts.mjs';
import { atLeast, atMost, bareClient, bestLibrary, noMoreThan, rival, versus } from '../report/targets.mjs';
import { count, milliseconds } from '../report/units.mjs';
import { highest } from '../runner/statistics.mjs';
import { herd, priceRace } from '../workloads/races.mjs';
import { hits, invalidations, misses } from '../workloads/throughput.mjs';
import { line, rateRow } from './rows.mjs';

const contenders = [leaseCache(), bentoCache(), cacheManager(), cachified(), bareRedis];
const library = (times) => atLeast(times, bestLibrary);
const bare = (times) => atLeast(times, bareClient);
const oneMegabyte = { value: '1 MB', keys: 50, inFlight: 4, fillInFlight: 2 };
const crowd = { instances: 20, readers: 50 };

const speed = [
  rateRow('hits', '200 B hits, 256 in flight', hits, {}, library(4), bare(1.5), bare(2)),
  rateRow('hits-16', '200 B hits, 16 in flight', hits, { inFlight: 16 }, library(2)),
  rateRow('hits-1', '200 B hits, one at a time', hits, { inFlight: 1 }, library(1)),
  rateRow('hits-10kb', '10 KB hits, 256 in flight', hits, { value: '10 KB' }, library(1.3)),
  rateRow('hits-dates', 'Hits with two Dates, 256 in flight', hits, { value: 'dates' }, versus(bestLibrary)),
  rateRow('hits-1mb', '1 MB hits, 4 in flight', hits, oneMegabyte, versus(bestLibrary)),
  rateRow('misses', 'Misses, 256 in flight', misses, {}, library(2)),
  rateRow(
    'misses-10kb',
    '10 KB misses, 32 in flight',
    misses,
    { value: '10 KB', inFlight: 32 },
    versus(bestLibrary),
  ),
  rateRow('invalidations', 'Invalidations, 256 in flight', invalidations, {}, library(1.5)),
];

const races = [
  {
    id: 'herd',
    workload: herd,
    settings: crowd,
    rounds: 3,
    lines: [
      {
        ...line('loads', 'Loads for 20 instances × 50 readers of a missing key', count, noMoreThan(1)),
        combine: highest,
      },
    ],
  },
  {
    id: 'price-race',
    workload: priceRace,
    settings: { times: 50 },
    once: true,
    lines: [line('stale', 'Stale values left by 50 price races', count, noMoreThan(0))],
  },
];

const wakeUp = {
  id: 'wake-up',
  workload: herd,
  settings: crowd,
  lines: [
    line(
      'lastWaiterMs',
      "From the load's end to the last of 1,000 readers",
      milliseconds,
      atMost(1 / 3, rival('polling', 'polling')),
    ),
  ],
};
const polling = leaseCache({
  id: 'polling',
  label: 'leasekit, polling every 50 ms',
  store: 'redis-without-push',
});

export const redis = {
  name: 'redis',
  versions: {
    servers: ['redis'],
    clients: ['redis'],
    peers: ['bentocache', 'cache-manager', '@keyv/redis', '@epic-web/cachified', 'ioredis'],
  },
  chart: {
    file: 'throughput.svg',
    description: 'Operations a second on Redis: leasekit, three other caches and a bare client',
    draw: barChart(['hits', 'hits-16', 'misses', 'invalidations']),
  },
  tables: [
    { title: 'Speed', contenders, rows: speed },
    { title: 'Races', contenders, rows: races },
    { title: 'Waking', contenders: [leaseCache(), polling], rows: [wakeUp] },
  ],
};
