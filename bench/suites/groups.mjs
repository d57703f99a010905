import { bentoCache } from '../contenders/caches.mjs';
import { leaseCache } from '../contenders/leasekit.mjs';
import { atLeast, atMost, rival } from '../report/targets.mjs';
import { milliseconds } from '../report/units.mjs';
import { tagInvalidation } from '../workloads/tags.mjs';
import { hits, misses } from '../workloads/throughput.mjs';
import { line, rateRow } from './rows.mjs';

const keepsItsSpeed = atLeast(0.95, rival('unused', 'unused'));

export const groups = {
  name: 'groups',
  versions: { servers: ['redis'], clients: ['redis'], peers: ['bentocache', 'ioredis'] },
  tables: [
    {
      title: 'Batches',
      contenders: [
        leaseCache({ label: '`getMany` of 100', settings: { batch: 100 } }),
        leaseCache({ id: 'get', label: '`get`' }),
      ],
      rows: [rateRow('get-many', 'Keys read, all hits', hits, {}, atLeast(1, rival('get', '`get`')))],
    },
    {
      title: 'Tags',
      contenders: [leaseCache(), bentoCache()],
      rows: [
        rateRow(
          'tagged-hits',
          'Tagged hits, 256 in flight',
          hits,
          { tagged: true },
          atLeast(4, rival('bentocache', 'BentoCache')),
        ),
      ],
    },
    {
      title: 'Entries under the tag',
      contenders: [
        leaseCache({ id: 'few', label: '10', settings: { entries: 10 } }),
        leaseCache({ label: '1,000,000', settings: { entries: 1_000_000 }, quick: { entries: 10_000 } }),
      ],
      rows: [
        {
          id: 'invalidate-tags',
          workload: tagInvalidation,
          lines: [
            line('p50', '`invalidateTags`, p50', milliseconds, atMost(1.25, rival('few', 'the cost for 10'))),
          ],
        },
      ],
    },
    {
      title: 'Tags, batches and `write`',
      contenders: [
        leaseCache({ id: 'unused', label: 'Unused' }),
        leaseCache({ label: 'Used', settings: { usedBefore: true } }),
      ],
      rows: [
        rateRow('untagged-hits', 'Untagged hits, 256 in flight', hits, {}, keepsItsSpeed),
        rateRow('untagged-misses', 'Untagged misses, 256 in flight', misses, {}, keepsItsSpeed),
      ],
    },
  ],
};
