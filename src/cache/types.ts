import type { StoreOptions } from '../store/store-options.ts';
import type { ValueTypes } from '../values/types.ts';

/** Options marked † must be set by every process on the prefix. */
export interface LeaseCacheOptions extends StoreOptions {
  /** The lifetime of a value. */
  ttlMs: number;
  /** Adds a random 0 to `jitterMs` to each lifetime. Unset: lifetimes spread over the last tenth of `ttlMs`. */
  jitterMs?: number;
  /** The length of a load lease or write lease. Default 2000. Without `maxLoadMs`, load leases are fixed. */
  leaseMs?: number;
  /** A load lease is renewed for this long. Default 30,000. A longer load caches nothing. */
  maxLoadMs?: number;
  /** How long a reader waits on another's load before it loads for itself, uncached. Default 10,000. */
  waitMs?: number;
  /** How often a waiter looks again if no push arrives. Default 50. */
  pollMs?: number;
  /** An invalidated value stays this long, for readers that would otherwise wait. Default 0. */
  staleMs?: number;
  /** An expired value is served this much longer, while one process refreshes it. Default 0. */
  graceMs?: number;
  /** At most one lease for a key in this time, across invalidations. Default 0. */
  minLoadIntervalMs?: number;
  /** Loader calls at once in this instance. Default: no limit. */
  maxConcurrentLoads?: number;
  /** † The coherent memory tier. */
  memory?: boolean | MemoryOptions;
  /** † A lower version never replaces a higher one. Not asked about `null` or `undefined`. Enables `set`. */
  // biome-ignore lint/suspicious/noExplicitAny: values are typed by each call's loader, not by the cache
  versionOf?: (value: any) => number | bigint;
  /** † For this long after an invalidation, the loader gets `recentlyChanged: true`. Default 0. */
  replicaLagMs?: number;
  /** A label for the values' layout. A value of another shape is a miss. */
  shape?: string | number;
  /** Your own classes, by name. */
  types?: ValueTypes;
}

export interface MemoryOptions {
  /** Default 100,000. Use 0 in a process that only writes. */
  maxEntries?: number;
  /** Counts the values' encoded length. Default 64 MiB. */
  maxBytes?: number;
}

/** Its fields are getters, which a spread would lose. It is typed as a class so that the compiler knows. */
export declare class BatchLoadContext {
  /** Aborts once every caller that shares this load has aborted. */
  get signal(): AbortSignal;
  /** A replica may be behind: read the primary. It can turn true during `dependsOn`, so read it afterwards. */
  get recentlyChanged(): boolean;
  /** Adds tags found during the load. Await it before reading the rows behind them. */
  get dependsOn(): (tags: string | readonly string[]) => Promise<void>;
}

export interface LoadContext extends BatchLoadContext {
  readonly key: string;
}

export type Loader<T> = (context: LoadContext) => T | PromiseLike<T>;

/** Gets the keys that this call must load. A key that the map omits is cached as `undefined`. */
export type BatchLoader<T> = (
  keys: string[],
  context: BatchLoadContext,
) => ReadonlyMap<string, T> | PromiseLike<ReadonlyMap<string, T>>;

export interface GetOptions<T = unknown> {
  /** This value's lifetime. From a function, 0 means "do not cache". */
  ttlMs?: number | ((value: T) => number) | undefined;
  tags?: string | readonly string[] | undefined;
  /** Rejects this call with the signal's reason. Others who share the load carry on. */
  signal?: AbortSignal | undefined;
}

export interface GetManyOptions<T = unknown> extends Omit<GetOptions<T | undefined>, 'tags'> {
  tags?: GetOptions['tags'] | ((key: string) => string | readonly string[]);
}

export type SetOptions<T = unknown> = Omit<GetOptions<T>, 'signal'>;

export interface InvalidateOptions {
  /** The version that the change produced. Needs `versionOf`. */
  version?: number | bigint | undefined;
}

export interface WriteContext {
  /** Covers keys found inside the transaction. Await it before the commit. */
  readonly add: (keys: string | readonly string[]) => Promise<void>;
  /** Aborts if the write lease is lost, after which a crash could leave old data cached. */
  readonly signal: AbortSignal;
}

export interface WriteOptions {
  /** With the store down: reject before `change` runs (the default), or run it and invalidate later. */
  ifUnavailable?: 'reject' | 'proceed' | undefined;
}

/** Where a read's value came from. */
export type Source =
  /** This process's memory tier. */
  | 'memory'
  /** The store. */
  | 'hit'
  /** This call's loader; the value was cached. */
  | 'filled'
  /** Another call's loader, in any process. */
  | 'shared'
  /** This call's loader, whose lease was revoked or ran out; nothing was cached. */
  | 'lost'
  /** An invalidated value, under `staleMs`. */
  | 'stale'
  /** An expired value, under `graceMs`. */
  | 'grace'
  /** A loader, after `waitMs` had passed; nothing was cached. */
  | 'timeout'
  /** A loader, whose value was not to be cached. */
  | 'uncached'
  /** A loader, with the store out of reach. */
  | 'unavailable';

export interface ReadResult<T> {
  readonly value: T;
  readonly source: Source;
  /** The time left. 0 where a cache in front must not keep the value. */
  readonly ttlMs: number;
}

export interface Inspection {
  /** `invalid`: a tag has been invalidated, or a restart or failover came after the fill. */
  readonly state: 'absent' | 'fresh' | 'grace' | 'stale' | 'invalid' | 'damaged';
  /** Set in the states `fresh`, `grace` and `stale`, whatever its shape. Unknown types are `EncodedValue`s. */
  readonly value: unknown;
  /** On the store's clock. */
  readonly filledAt: Date | undefined;
  /** The time left in this state. */
  readonly ttlMs: number;
  readonly tags: readonly string[];
  readonly shape: string | undefined;
  /** The version floor. */
  readonly version: number | bigint | undefined;
  /** The load lease, with its time left. */
  readonly lease: { readonly ttlMs: number } | undefined;
  readonly writeLeases: readonly { readonly ttlMs: number }[];
}

export interface CacheStats {
  /** Reads that returned a value, by source. Each key of a `getMany` is one read. */
  readonly sources: Readonly<Record<Source, number>>;
  /** Loader calls. */
  readonly loads: number;
  /** Reads that found no fresh value, and yet did not wait for a load of their own. */
  readonly loadsSaved: number;
  /** Loaded values that were not cached because they might have been old. */
  readonly refusedFills: number;
  /** Failures that were absorbed and passed to `onError`. */
  readonly errors: number;
}
