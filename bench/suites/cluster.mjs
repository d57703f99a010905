import { bareRedis, bentoCache, cacheManager, cachified } from '../contenders/caches.mjs';
import { leaseCache } from '../contenders/leasekit.mjs';
import { atLeast, bestLibrary } from '../report/targets.mjs';
import { hits, invalidations, misses } from '../workloads/throughput.mjs';
import { rateRow } from './rows.mjs';

const onCluster = (peer) => ({
  ...peer,
  needs: ['cluster'],
  open: (settings) => peer.open({ ...settings, addresses: { redis: settings.addresses.cluster } }),
});

const contenders = [
  leaseCache({ store: 'node-redis-cluster' }),
  ...[bentoCache(), cacheManager(), cachified(), bareRedis].map(onCluster),
];
const target = atLeast(2, bestLibrary);

const rows = [
  rateRow('hits', '200 B hits, 256 in flight', hits, {}, target),
  rateRow('hits-16', '200 B hits, 16 in flight', hits, { inFlight: 16 }, target),
  rateRow('misses', 'Misses, 256 in flight', misses, {}, target),
  rateRow('invalidations', 'Invalidations, 256 in flight', invalidations, {}, target),
];

export const cluster = {
  name: 'cluster',
  versions: {
    servers: ['redis'],
    clients: ['redis'],
    peers: ['bentocache', 'cache-manager', '@keyv/redis', '@epic-web/cachified', 'ioredis'],
  },
  tables: [{ title: 'Three primaries', contenders, rows }],
};
