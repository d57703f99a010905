import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { now, range, timer } from './drive.mjs';

/** Locks and releases a name that was never used, or with `relock` the one that this lane has just released. */
export function lockJob({ acquire, release }, relock) {
  const idle = [];
  return {
    async call(index) {
      const name = idle.pop() ?? `name:${index}`;
      const lock = await acquire(name);
      assert.ok(lock, 'No lock was granted');
      await release(lock);
      if (relock) idle.push(name);
    },
  };
}

export const locking = {
  async start({ open, inFlight, relock }) {
    const time = timer(lockJob(await open(), relock), inFlight);
    return { round: ({ roundMs }) => time(roundMs) };
  },
};

/** Instances with their own connections compete for one name. No two may hold it at once. */
export const contention = {
  async start({ open, instances, holdMs, ms }) {
    const lockers = await Promise.all(range(instances).map(() => open()));
    return {
      async round({ round, roundMs }) {
        const startedAt = now();
        const endAt = startedAt + (round === 0 ? roundMs : ms);
        let [holders, grants, worstWaitMs] = [0, 0, 0];
        async function compete({ acquire, release }) {
          for (let askedAt = now(); askedAt < endAt; askedAt = now()) {
            const lock = await acquire('contended');
            worstWaitMs = Math.max(worstWaitMs, now() - askedAt);
            grants++;
            assert.equal(++holders, 1, 'Two holders');
            await sleep(holdMs);
            holders--;
            await release(lock);
          }
        }
        await Promise.all(lockers.map(compete));
        return { worstWaitMs, rate: (grants * 1000) / (now() - startedAt) };
      },
    };
  },
};
