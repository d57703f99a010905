import type { LeaseCacheOptions } from './types.ts';

/** Among the options, it says that `versionOf` and `replicaLagMs` are guesses. Not public. */
export const GUESSING: unique symbol = Symbol('guessing');

/** The options with which a process that knows nothing of an application can invalidate safely for it. */
export function strangerOptions(hasBus: boolean, replicaLagMs: number): LeaseCacheOptions {
  return {
    ttlMs: 1,
    // Also waits out the read leases of a member list that the store has lost.
    memory: hasBus ? { maxEntries: 0 } : false,
    // Leaves the marker that stops a late `set`. It is never called, since nothing is loaded.
    versionOf: () => 0,
    replicaLagMs,
    // An application that lacks these two options ignores their markers.
    ...{ [GUESSING]: true },
  };
}
