import type { Source } from '../cache/types.ts';

/** What may be private. Values are never part of it. */
export interface Revealed {
  /** The keys, tags or lock name concerned. */
  readonly names: readonly string[];
  /** What was thrown or absorbed. Its message may quote anything. */
  readonly error: unknown;
}

/** Every event is safe to log as it is: what may be private comes only from `reveal`. */
export interface DiagnosticEvent {
  /** Empty for an in-process instance without one, and for a change feed. */
  readonly prefix: string;
  reveal(): Revealed;
}

export type ReadOperation = 'get' | 'read' | 'getMany';
export type ChangeOperation = 'invalidate' | 'invalidateTags' | 'clear' | 'write' | 'set';
export type AcquireOperation = 'acquire' | 'tryAcquire';
export type Operation = ReadOperation | 'load' | ChangeOperation | AcquireOperation;

/** An operation has ended. */
export interface EndEvent<Name extends Operation = Operation> extends DiagnosticEvent {
  readonly operation: Name;
  /** How many keys, tags or locks it named. */
  readonly count: number;
  readonly durationMs: number;
  /** `refused`: a lock was busy, or `set` stored nothing. */
  readonly outcome: 'ok' | 'refused' | 'aborted' | 'failed';
  /** Of a failure: the `code` of a `LeaseKitError`, or the `name` of another error. */
  readonly errorType: string | undefined;
}

/** One key's read. The keys of a `getMany` share its duration and outcome. */
export interface ReadEvent extends EndEvent<ReadOperation> {
  /** Set if the outcome is `ok`. */
  readonly source: Source | undefined;
}

export interface RefusedFillEvent extends DiagnosticEvent {
  /** The source that the load's caller is told. */
  readonly source: Source;
}

export interface AbsorbedErrorEvent extends DiagnosticEvent {
  readonly errorType: string;
}

export interface LeaseEvent extends DiagnosticEvent {
  readonly fence: number;
  readonly heldMs: number;
}

/** Follows one operation. Neither method may throw. */
export interface Follower {
  /** Calls `proceed` at once, in the async context that the operation is to run in. */
  within?(proceed: () => void): void;
  /** `sources` has one entry for each key of a read that succeeded. */
  end?(event: EndEvent, sources: readonly Source[]): void;
}

/** An operation is about to begin. Published only while its own channel has a subscriber too. */
export interface StartEvent extends DiagnosticEvent {
  readonly operation: Operation;
  readonly count: number;
  /** Call it before the subscriber returns. */
  follow(follower: Follower): void;
}

/** The message of each channel on `node:diagnostics_channel`. */
export interface DiagnosticEvents {
  'leasekit:start': StartEvent;
  'leasekit:read': ReadEvent;
  'leasekit:load': EndEvent<'load'>;
  'leasekit:change': EndEvent<ChangeOperation>;
  'leasekit:refused-fill': RefusedFillEvent;
  'leasekit:error': AbsorbedErrorEvent;
  'leasekit:lock:acquire': EndEvent<AcquireOperation>;
  'leasekit:lock:release': LeaseEvent;
  'leasekit:lock:loss': LeaseEvent;
}
