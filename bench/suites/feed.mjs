import { noMoreThan } from '../report/targets.mjs';
import { megabytes, milliseconds, perSecond, plain } from '../report/units.mjs';
import { line } from './rows.mjs';

/** change-feed.ts starts its own servers and its own follower. */
const workload = {
  start: ({ size }) => ({
    async round() {
      const { benchChangeFeed } = await import('../change-feed.ts');
      const { latency, hugeUpdate } = await benchChangeFeed(size);
      return {
        ...latency,
        ...hugeUpdate,
        peakHeap: hugeUpdate.peakHeapMb * 2 ** 20,
        peakRss: hugeUpdate.peakRssMb * 2 ** 20,
      };
    },
  }),
};

export const feed = {
  name: 'feed',
  versions: { servers: ['postgres', 'redis'], clients: ['pg', 'pg-logical-replication', 'ioredis'] },
  tables: [
    {
      title: '`followChanges`',
      contenders: [{ id: 'leasekit', label: 'leasekit', kind: 'ours' }],
      rows: [
        {
          id: 'follow',
          workload,
          settings: { size: { seconds: 10, rate: 1000, rows: 1_000_000 } },
          quick: { size: { seconds: 1, rate: 1000, rows: 20_000 } },
          once: true,
          lines: [
            line('commitsPerSecond', 'Commits', perSecond),
            line('p50Ms', 'Commit to invalidated, p50', milliseconds),
            line('p99Ms', 'Commit to invalidated, p99', milliseconds, noMoreThan(50)),
            line(
              'seconds',
              'An update of a million rows: time to invalidate',
              (seconds) => `${plain(seconds)} s`,
            ),
            line('peakHeap', "The same: the follower's peak heap", megabytes, noMoreThan(100e6)),
            line('peakRss', 'The same: its peak resident memory', megabytes),
          ],
        },
      ],
    },
  ],
};
