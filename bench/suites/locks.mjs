import { leasekitLocks, redisSemaphore, redlock, verrou } from '../contenders/locks.mjs';
import { atLeast, atMost, bestLibrary, versus } from '../report/targets.mjs';
import { milliseconds, perSecond } from '../report/units.mjs';
import { contention, locking } from '../workloads/locking.mjs';
import { line, rateRow } from './rows.mjs';

export const locks = {
  name: 'locks',
  versions: {
    servers: ['redis'],
    clients: ['redis'],
    peers: ['redis-semaphore', '@sesamecare-oss/redlock', '@verrou/core', 'ioredis'],
  },
  tables: [
    {
      title: 'Lock and release',
      contenders: [leasekitLocks(), redisSemaphore, redlock, verrou('redis')],
      rows: [
        rateRow('distinct', 'Distinct names, 256 in flight', locking, {}, atLeast(2, bestLibrary)),
        rateRow(
          'distinct-1',
          'Distinct names, one at a time',
          locking,
          { inFlight: 1 },
          atLeast(1, bestLibrary),
        ),
        rateRow(
          'relock',
          'The same names again, 256 in flight',
          locking,
          { relock: true },
          versus(bestLibrary),
        ),
        rateRow(
          'relock-1',
          'The same name again, one at a time',
          locking,
          { relock: true, inFlight: 1 },
          versus(bestLibrary),
        ),
        {
          id: 'contended',
          workload: contention,
          settings: { instances: 8, holdMs: 1, ms: 3000, inFlight: 1 },
          quick: { ms: 500 },
          rounds: 3,
          lines: [
            line(
              'worstWaitMs',
              '8 instances, one name, held 1 ms, for 3 s: worst wait',
              milliseconds,
              atMost(0.1, bestLibrary),
            ),
            line('rate', 'The same: grants', perSecond, atLeast(0.6, bestLibrary)),
          ],
        },
      ],
    },
  ],
};
