import type { Audience, Position } from '../store/contract.ts';
import { type Acknowledgement, GONE } from './messages.ts';

/** Every process must agree on it, so it is not an option. */
export const READ_LEASE_MS = 1000;
/** A member stops serving this long before the store ends its lease, in case their clocks run unevenly. */
const MARGIN_MS = 50;

/** One instant on both of a machine's clocks. */
export interface Instant {
  readonly monotonic: number;
  readonly wall: number;
}

/** What a member knows of its read lease. */
export interface Standing {
  /** Every announcement up to here has been applied. */
  readonly applied: Position | undefined;
  /** Copies may be served until then. */
  readonly until: Instant;
  /** A renewal that counts once the announcements before it have arrived. */
  readonly pending?: { readonly sequence: number; readonly until: Instant } | undefined;
  /** The last announcement heard from another list, which the next renewal may turn out to have joined. */
  readonly stray?: Position | undefined;
}

export const OUTSIDE: Standing = { applied: undefined, until: { monotonic: -Infinity, wall: -Infinity } };

export type Verdict =
  /** Nothing was missed. */
  | 'in-step'
  /** Something may have been missed: drop everything, then acknowledge to every announcer. */
  | 'reset'
  /** The message is not of this member's list, so it is not acknowledged. */
  | 'stray'
  /** Announcements do not arrive: drop everything and leave. */
  | 'deaf';

export function onAnnouncement(standing: Standing, heard: Position): [Standing, Verdict] {
  const { applied, pending } = standing;
  if (applied?.epoch !== heard.epoch) return [{ ...standing, stray: heard }, 'stray'];
  if (heard.sequence <= applied.sequence) return [standing, 'in-step'];
  const caughtUp = pending !== undefined && heard.sequence >= pending.sequence;
  const next = caughtUp ? { applied: heard, until: pending.until } : { ...standing, applied: heard };
  return [next, heard.sequence === applied.sequence + 1 ? 'in-step' : 'reset'];
}

/** `askedAt`: when the renewal was sent. Renewals are made one at a time, with a pause between them. */
export function onRenewal(standing: Standing, reply: Position, askedAt: Instant): [Standing, Verdict] {
  const { applied, pending, stray } = standing;
  const lastsMs = READ_LEASE_MS - MARGIN_MS;
  const until = { monotonic: askedAt.monotonic + lastsMs, wall: askedAt.wall + lastsMs };
  if (applied?.epoch !== reply.epoch) {
    const overtaken = stray?.epoch === reply.epoch && stray.sequence > reply.sequence;
    return [{ applied: overtaken ? stray : reply, until }, 'reset'];
  }
  if (reply.sequence <= applied.sequence) return [{ applied, until }, 'in-step'];
  // A message may be on its way, but not for the whole time between two renewals.
  if (pending) return [OUTSIDE, 'deaf'];
  return [{ ...standing, pending: { sequence: reply.sequence, until } }, 'in-step'];
}

/** Whether the member that said `heard` has nothing more to say about `position`. */
export function covers(heard: Acknowledgement | undefined, position: Position): boolean {
  return heard?.epoch === GONE || (heard?.epoch === position.epoch && heard.sequence >= position.sequence);
}

/**
 * How long after the store's reply an announcer must wait, given the acknowledgements so far. If the list
 * may replace a lost one, members of that one can hold leases until the new one is a lease old.
 */
export function waitAfter(
  audience: Audience,
  acknowledgementOf: (member: string) => Acknowledgement | undefined,
  expectsMembers: boolean,
): number {
  let waitMs = expectsMembers ? Math.max(0, READ_LEASE_MS - audience.listAgeMs) : 0;
  for (const { id, leftMs } of audience.members) {
    const done = covers(acknowledgementOf(id), audience);
    if (!done) waitMs = Math.max(waitMs, leftMs);
  }
  // A store whose clock has stepped back reports more than a lease can have left.
  return Math.min(waitMs, READ_LEASE_MS);
}
