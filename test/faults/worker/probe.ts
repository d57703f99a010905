import type { LeaseCache, Locks } from '../../../src/index.ts';
import { until } from '../../support/until.ts';
import { HANG_MS } from '../caches.ts';
import type { Brief } from '../crew.ts';
import { now } from '../judging/events.ts';

/** When a worker had its service back, on the shared clock. */
export interface Recovery {
  /** Every cache had invalidated and then cached keys, and locks had been granted. */
  readonly serviceAt: number;
  /** Its memory tiers had answered too. */
  readonly memoryAt: number;
}

export interface Probed {
  readonly cache: LeaseCache;
  readonly memory: boolean;
}

const CACHED = ['filled', 'hit', 'memory'];
let round = 0;

export async function probe(brief: Brief, caches: Probed[], locks?: Locks): Promise<Recovery> {
  // Enough names to reach every shard.
  const length = brief.setup.topology === 'cluster' ? 6 : 1;
  const keys = Array.from({ length }, (_, index) => `probe ${brief.name} ${index}`);
  async function reads(cache: LeaseCache, wanted: string[], names = keys) {
    const results = await Promise.all(names.map((key) => cache.read(key, () => ({ version: 1 }))));
    const sources = results.map(({ source }) => source);
    if (sources.every((source) => wanted.includes(source))) return true;
    throw new Error(`the sources were ${sources}`);
  }
  // A failed attempt may leave a lease behind, so each takes new names.
  const fresh = () => keys.map((key) => `${key} ${round++}`);
  const lock = async (name: string) => (await locks.tryAcquire(name))?.release();
  await Promise.all([
    ...caches.flatMap(({ cache }) => [
      until('an invalidation', () => cache.invalidate(keys).then(() => true), HANG_MS),
      until('a cached read', () => reads(cache, CACHED, fresh()), HANG_MS),
    ]),
    locks && until('a lock', async () => (await Promise.all(fresh().map(lock))).every(Boolean), HANG_MS),
  ]);
  const serviceAt = now();
  const tiers = caches.filter(({ memory }) => memory);
  const names = fresh();
  await Promise.all(
    tiers.map(({ cache }) => until('a memory hit', () => reads(cache, ['memory'], names), HANG_MS)),
  );
  return { serviceAt, memoryAt: now() };
}
