import { setTimeout as sleep } from 'node:timers/promises';
import type { Lease, Locks } from '../../../src/index.ts';
import { HANG_MS, LOCK_LEASE_MS } from '../caches.ts';
import { now } from '../judging/events.ts';
import type { Surroundings } from './traffic.ts';

const NAMES = ['a', 'b', 'c', 'd'];
const EXPECTED = /^(STORE_|LOCK_BUSY|LEASE_LOST)/;

/** Takes one lock, in one of the three ways, and works under it. Never rejects. */
export async function takeLock(locks: Locks, around: Surroundings): Promise<void> {
  const { random, journal } = around;
  const name = random.pick(NAMES);
  const askedAt = now();
  const ms = random.chance(0.02) ? 1.5 * LOCK_LEASE_MS : random.int(0, 30);
  const work = (lease: Lease) => hold(lease, askedAt, ms, around);
  try {
    const way = random.pick(['withLock', 'acquire', 'tryAcquire'] as const);
    if (way === 'withLock') await locks.withLock(name, work);
    else {
      const lease = await locks[way](name);
      if (lease) await work(lease).finally(() => lease.release());
    }
  } catch (error) {
    if (!EXPECTED.test(error.code)) journal.problem('errors', error);
  }
  if (now() - askedAt > HANG_MS) journal.problem('calls settle', `lock ${name} took ${now() - askedAt} ms`);
}

/** Campaigns until it has served one term to its end, or `signal` aborts. */
export async function serveTerm(locks: Locks, around: Surroundings, signal: AbortSignal): Promise<void> {
  let askedAt = now();
  const work = async (lease: Lease) => {
    await hold(lease, askedAt, around.random.int(100, 2 * LOCK_LEASE_MS), around);
    askedAt = now();
  };
  await locks.lead('leader', work, { signal }).catch((error) => around.journal.problem('errors', error));
}

async function hold(lease: Lease, askedAt: number, ms: number, { journal }: Surroundings): Promise<void> {
  const { name, fence, signal } = lease;
  const id = journal.nextId();
  const free = () => journal.record({ type: 'free', name, id });
  const endAt = now() + ms;
  signal.addEventListener('abort', free);
  for (;;) {
    // The time is taken first, so a pause between the two lines can only shorten what is claimed.
    const at = now();
    const { remainingMs } = lease;
    if (remainingMs === 0) break;
    journal.record({ type: 'hold', at, name, fence, id, askedAt, until: at + remainingMs });
    if (at >= endAt) break;
    await sleep(Math.min(50, endAt - at));
  }
  signal.removeEventListener('abort', free);
  if (!signal.aborted) free();
  await journal.sent();
}
