import type { HistoryEvent } from '../../history/events.ts';

/** Milliseconds on the monotonic clock that every process of this machine shares. */
export function now(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1e3 + nanoseconds / 1e6;
}

/** A holder was told that it may rely on its lease from `at` to `until`. */
export interface Hold {
  readonly type: 'hold';
  readonly at: number;
  readonly name: string;
  readonly fence: number;
  /** Names this grant, even if its fence were given twice. */
  readonly id: string;
  readonly askedAt: number;
  readonly until: number;
}

/** The holder no longer relies on that grant. */
export interface Free {
  readonly type: 'free';
  readonly at: number;
  readonly name: string;
  readonly id: string;
}

/** A time begins or ends in which the store may forget records, or the clocks that expire them disagree. */
export interface Edge {
  readonly type: 'edge';
  readonly at: number;
  readonly edge: 'loss' | 'skew';
  readonly begins: boolean;
}

/** Something that needs no history to be wrong. */
export interface Problem {
  readonly type: 'problem';
  readonly at: number;
  readonly promise: string;
  readonly detail: string;
}

/** A cache's event names its cache. One that names none concerns them all. */
export type ChaosEvent = (HistoryEvent & { readonly cache?: string }) | Hold | Free | Edge | Problem;

/** The start of a `set` call's id. */
export const SET_ID = 'set ';
