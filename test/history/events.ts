/**
 * A history is a list of plain events in order of `at`: milliseconds on one monotonic clock that all
 * processes share. Stamp a `call` or `load` just before it begins, and anything else just after it happened.
 *
 * The source of truth holds a rising version for each key. Calls and loads share one space of ids.
 */
export type HistoryEvent = Call | Return | Commit | Load | Loaded | Loss | Pause | Exit | Calm;

export interface Call {
  readonly type: 'call';
  readonly at: number;
  readonly id: string;
  readonly process: string;
  /** `invalidate group` is `invalidateTags` or `clear`, and its `keys` are all those in the group. */
  readonly op: 'read' | 'invalidate' | 'invalidate group' | 'write' | 'set';
  readonly keys: readonly string[];
  /** The keys that it may drop, if those are more: a batch's `dependsOn` ties each key to all its tags. */
  readonly mayDrop?: readonly string[];
  /** Of the value given to `set`, or the one named to `invalidate`. */
  readonly version?: number;
  /** Of the value given to `set`. */
  readonly digest?: string;
  /** The reader's option. */
  readonly staleMs?: number;
}

export interface Value {
  readonly key: string;
  readonly version: number;
  /** Equal for equal values. */
  readonly digest?: string;
}

export interface ReadResult extends Value {
  /** The id of the load or `set` that made the value. */
  readonly origin: string;
  /** As from `read`, where the method tells. */
  readonly source?: string;
  readonly ttlMs?: number;
}

export interface Return {
  readonly type: 'return';
  readonly at: number;
  readonly id: string;
  /** The error's code; `loader` or `abort` for the caller's own. A `write` that reported one has it too. */
  readonly error?: string;
  readonly results?: readonly ReadResult[];
  /** What `set` gave. */
  readonly stored?: boolean;
}

export interface Commit {
  readonly type: 'commit';
  readonly at: number;
  readonly key: string;
  readonly version: number;
  /** The `write` call that it happened in. */
  readonly write?: string;
  /** That call's lease may have run out or been lost, so only its closing invalidation counts. */
  readonly leaseInDoubt?: boolean;
}

/** One call of a loader. */
export interface Load {
  readonly type: 'load';
  readonly at: number;
  readonly id: string;
  readonly process: string;
  readonly keys: readonly string[];
  /** When the read that passed this loader began. */
  readonly calledAt: number;
  /** That read's own `ttlMs`; 0 for "do not cache". */
  readonly ttlMs?: number;
}

export interface Loaded {
  readonly type: 'loaded';
  readonly at: number;
  readonly id: string;
  /** None if the loader failed. */
  readonly values: readonly Value[];
  /** It read a replica that lags. */
  readonly fromReplica?: boolean;
  /** Its signal had aborted. */
  readonly abandoned?: boolean;
}

/** The store forgot these keys, or all: a flush, an eviction, a restart or a failover. */
export interface Loss {
  readonly type: 'loss';
  readonly at: number;
  readonly keys?: readonly string[];
}

export interface Pause {
  readonly type: 'pause';
  readonly at: number;
  readonly process: string;
  readonly ms: number;
  /** The machine slept, so a read under way cannot tell how long it took. */
  readonly asleep?: boolean;
}

/** The process crashed, or closed its cache. */
export interface Exit {
  readonly type: 'exit';
  readonly at: number;
  readonly process: string;
}

/** Faults ended so long ago that each living process must have made up for its rejected invalidations. */
export interface Calm {
  readonly type: 'calm';
  readonly at: number;
}

/** What the caches were told, and what the run allows. All times are milliseconds. */
export interface Rules {
  /** The longest lifetime, and what jitter may add to it or take from it. */
  readonly ttlMs: number;
  readonly jitterMs?: number;
  readonly graceMs?: number;
  /** The longest `staleMs` of any process. */
  readonly staleMs?: number;
  readonly leaseMs: number;
  readonly maxLoadMs: number;
  readonly waitMs: number;
  readonly minLoadIntervalMs?: number;
  readonly maxConcurrentLoads?: number;
  /** With `versionOf`: for how long a cached version keeps lower ones out. */
  readonly versionFloorMs?: number;
  /** `replicaLagMs` is set, so a loader reads the replica only when it is told that it may. */
  readonly toldOfChanges?: boolean;
  /** The longest that a call may take, pauses aside. */
  readonly settleMs: number;
  /** How long after its call has returned a request may still reach the store. */
  readonly lateMs?: number;
  /** Allowed on every lifetime: drift, and skew where clients' clocks expire records. */
  readonly slackMs: number;
  /** No faults: each key loads once, and no call meets a store error. */
  readonly healthy?: boolean;
}

export interface Violation {
  readonly promise: string;
  readonly detail: string;
}

export type Report = (promise: string, detail: string) => void;
