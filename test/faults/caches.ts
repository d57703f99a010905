import type { Rules } from '../history/events.ts';
import type { Setup } from './plan.ts';

export const PREFIX = 'chaos';
export const KEYS = Array.from({ length: 240 }, (_, index) => `k${index}`);
export const TAGS = Array.from({ length: 12 }, (_, index) => `t${index}`);
/** Every third key has a tag. */
export const TAGS_OF = Object.fromEntries(
  KEYS.map((key, index) => [key, index % 3 === 0 ? [TAGS[(index / 3) % TAGS.length]] : undefined]),
);
export const LOCK_LEASE_MS = 1000;
/** A call that takes longer, pauses aside, has hung. */
export const HANG_MS = 20_000;

export type Change = 'invalidate' | 'write' | 'tag' | 'clear' | 'set' | 'invalidate version';

export interface CachePlan {
  readonly options: { ttlMs: number; graceMs?: number; memory?: boolean; versionOf?: (row) => number };
  /** Drawn from evenly, so a repeat is a weight. */
  readonly changes: readonly Change[];
}

const times = (count: number, change: Change): Change[] => Array(count).fill(change);

export const isRedis = ({ store }: Setup) => store === 'redis' || store === 'valkey';
export const hasClientClock = ({ store }: Setup) => store === 'memcached' || store === 'dynamodb';
/** How far a skewed clock is off. Where the clients keep the time, that much is allowed on lifetimes. */
export const skewMs = (setup: Setup) => (hasClientClock(setup) ? 3000 : 600_000);

/** The caches that every worker of a set-up opens. Options not named here are the defaults. */
export function cachesOf(setup: Setup): Record<string, CachePlan> {
  if (setup.subject === 'bentocache' || setup.subject === 'cache-aside') {
    return { plain: { options: { ttlMs: 10_000 }, changes: ['invalidate'] } };
  }
  const memory = isRedis(setup);
  const changes = [...times(120, 'invalidate'), ...times(70, 'write'), ...times(9, 'tag')];
  if (setup.store !== 'memcached') changes.push('clear');
  const versionOf = (row) => row.version;
  return {
    plain: { options: { ttlMs: 4000, graceMs: 2000 }, changes },
    ...(memory && { memory: { options: { ttlMs: 10_000, memory }, changes } }),
    versioned: { options: { ttlMs: 10_000, memory, versionOf }, changes: ['set', 'invalidate version'] },
  };
}

export function rulesOf(setup: Setup): Record<string, Rules> {
  const rulesFor = ({ options }: CachePlan): Rules => ({
    ttlMs: options.ttlMs,
    graceMs: options.graceMs,
    leaseMs: 2000,
    maxLoadMs: 30_000,
    waitMs: 10_000,
    versionFloorMs: options.versionOf && 60_000,
    settleMs: HANG_MS,
    lateMs: 5000,
    slackMs: 20 + (hasClientClock(setup) ? 2 * skewMs(setup) : 0),
  });
  return Object.fromEntries(Object.entries(cachesOf(setup)).map(([name, plan]) => [name, rulesFor(plan)]));
}
