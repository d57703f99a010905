import type { StoreOptions } from '../store/store-options.ts';

export interface LocksOptions extends StoreOptions {
  /** How long a lock outlives a holder that has died. A living holder renews it. Default 10,000. */
  leaseMs?: number;
  /** How long `acquire` and `withLock` wait. `Infinity` is allowed. Default 30,000. */
  waitMs?: number;
  /** The longest a waiter goes without looking at the lock, if nothing wakes it. Default 100. */
  pollMs?: number;
  /** What `holder` calls this instance. Default: the host name and process id. */
  owner?: string;
}

export interface TryAcquireOptions {
  leaseMs?: number;
  /** Cancels the call, which rejects with the signal's reason. It does not end a lease once granted. */
  signal?: AbortSignal;
}

export interface AcquireOptions extends TryAcquireOptions {
  waitMs?: number;
}

export interface OnceOptions extends TryAcquireOptions {
  /** How long a success counts, from when the work ended. */
  keepMs: number;
  /** How long to wait for a run elsewhere to end. Default: the longer of `keepMs` and the instance's. */
  waitMs?: number;
}

export interface LeadOptions {
  leaseMs?: number;
  /** Ends the campaign or the term. The work's own signal aborts with the same reason. */
  signal?: AbortSignal;
}

/** `ran` is false if the work had already succeeded. */
export type OnceResult<T> =
  { readonly ran: true; readonly value: T } | { readonly ran: false; readonly value?: undefined };

export interface Holder {
  readonly owner: string;
  readonly fence: number;
  /**
   * Until the lock is free, unless it is renewed. On a store without a clock it is an estimate, and 0 means
   * overdue: the holder has died or the clocks differ, and nobody has taken over.
   */
  readonly remainingMs: number;
}

/** Gives `await using` to programs whose type libraries know it, and compiles in the others. */
type AsyncDisposal = SymbolConstructor extends { readonly asyncDispose: infer Key extends symbol }
  ? { [_ in Key]: () => Promise<void> }
  : object;

/** One grant of a lock. It renews itself until it is released or lost. */
export interface Lease extends AsyncDisposal {
  readonly name: string;
  /** A safe integer, higher than that of every earlier grant of this lock. */
  readonly fence: number;
  /** Aborts when the lease is lost, a tenth of `leaseMs` before it could pass on. A release does not abort it. */
  readonly signal: AbortSignal;
  /** How long the lease can still be relied on, computed when read. 0 once it is lost or released. */
  readonly remainingMs: number;
  /**
   * Frees the lock, if this lease still holds it. Never rejects, and may be called again. False if the lease
   * had been lost, or if the store failed: that goes to `onError`, and the lock then runs out by itself.
   */
  release(): Promise<boolean>;
}

/** Runs while a lock is held. */
export type LockedWork<T> = (lease: Lease) => T | PromiseLike<T>;
