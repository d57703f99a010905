import type { Draft, Store } from '../store/contract.ts';
import { afterWrite } from '../store/moment.ts';
import { encodeLock, type LockRecord, NOBODY } from './record.ts';

/** A record outlasts its lease by this long, so that fences still rise after a clock has stepped back. */
export const RETENTION_MS = 30_000;
/**
 * A lock that changes hands within a waiter's round trip can never be marked `wanted` by that waiter. So
 * after this many grants in a row, the holder looks at the queue unasked.
 */
const MAX_STREAK = 16;

export type Clock = Store['clock'];

/** The waiter that a release reserves the lock for. */
export interface Successor {
  readonly ticket: string;
  readonly reserveMs: number;
}

export interface Bid {
  readonly token: string;
  readonly leaseMs: number;
  readonly owner: string;
  /** The bidder stands in the queue, so others may too. */
  readonly queued: boolean;
  /** A fence that this lock may have had, though its record does not show it. */
  readonly fenceFloor: number;
}

/** What a contender knows about one write of a lock's record. */
export interface Evidence {
  /** On the clock that dates records. */
  readonly now: number;
  /** How long ago, on its own monotonic clock, the contender first received this write. */
  readonly watchedMs: number;
  readonly clock: Clock;
}

/** A holder stops relying on its lease this much early: for clocks that drift, and for its work to stop. */
export function marginMs(leaseMs: number): number {
  return leaseMs / 10;
}

/** How long until the bearer of `ticket` may swap this record for a grant. Not positive if it may now. */
export function blockedMs(record: LockRecord, evidence: Evidence, ticket: string | undefined): number {
  const isFree = record.state === 'free';
  if (isFree && (record.token === NOBODY || record.token === ticket)) return 0;
  const byWatching = record.leaseMs - evidence.watchedMs;
  // A client's clock may cut a reservation short, which is only unfair. It may never end a lease.
  if (evidence.clock === 'client' && !isFree) return byWatching;
  return Math.min(byWatching, record.endsAt - evidence.now);
}

/** `inherited`: grants after `previous` may have been lost. */
export function granted(
  previous: LockRecord | undefined,
  inherited: boolean,
  bid: Bid,
  clock: Clock,
): LockRecord {
  const next = Math.max(previous?.fence ?? 0, bid.fenceFloor) + 1;
  const streak = previous ? previous.streak + 1 : 0;
  const wasQueued = previous?.state === 'free' ? previous.token !== NOBODY : previous?.state === 'wanted';
  return {
    state: bid.queued || wasQueued || streak >= MAX_STREAK ? 'wanted' : 'held',
    token: bid.token,
    fence: clock === 'store' ? -next : next,
    cleanSince: previous?.state === 'free' && !inherited ? previous.cleanSince || previous.fence : 0,
    streak,
    leaseMs: bid.leaseMs,
    endsAt: afterWrite(bid.leaseMs),
    owner: bid.owner,
  };
}

export function renewed(record: LockRecord): LockRecord {
  return { ...record, endsAt: afterWrite(record.leaseMs) };
}

export function wanted(record: LockRecord): LockRecord {
  return { ...record, state: 'wanted' };
}

/** Frees the lock, or passes a reservation on. */
export function released(record: LockRecord, successor: Successor | undefined): LockRecord {
  const reserveMs = successor?.reserveMs ?? 0;
  return {
    state: 'free',
    token: successor?.ticket ?? NOBODY,
    fence: record.fence,
    cleanSince: record.cleanSince,
    streak: record.state === 'held' ? record.streak : 0,
    leaseMs: reserveMs,
    endsAt: afterWrite(reserveMs),
    owner: '',
  };
}

/** The token alone is not enough: after data loss, a late copy of the request grants it a second time. */
export function isSameGrant(found: LockRecord | undefined, own: LockRecord): found is LockRecord {
  return found?.token === own.token && found.fence === own.fence && found.state !== 'free';
}

/** Lets a release that was sent twice tell its own success, since covered by others, from a lost lease. */
export function showsRelease(found: LockRecord | undefined, own: LockRecord): boolean {
  if (found?.fence === own.fence) return found.state === 'free';
  return !!found?.cleanSince && found.cleanSince <= own.fence && own.fence < found.fence;
}

/** Without a store clock the record is all that keeps fences rising, so it never expires. */
export function draftOf(record: LockRecord, clock: Clock): Draft {
  const ttlMs = clock === 'store' ? record.leaseMs + RETENTION_MS : Number.POSITIVE_INFINITY;
  return { data: encodeLock(record), ttlMs, durable: true };
}
