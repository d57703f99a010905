import { ValueError } from '../errors.ts';
import { absolute, type Moment } from '../store/moment.ts';

/** The token of a free lock that is reserved for no waiter. */
export const NOBODY = '-';

/** What a store holds for one lock. */
export interface LockRecord {
  /** `wanted` is `held`, with a note to the holder to look at the queue when it releases. */
  readonly state: 'held' | 'wanted' | 'free';
  /** Names the grant. In a free lock, the ticket of the waiter that it is reserved for. */
  readonly token: string;
  /** Of the latest grant. A writer puts down -n for "n, or the time of writing in µs if that is higher". */
  readonly fence: number;
  /** Every grant from this fence on, before the latest, was released by its holder. 0 if there is none. */
  readonly cleanSince: number;
  /** Grants since a holder last looked at the queue. */
  readonly streak: number;
  /** The full length of the lease or reservation. */
  readonly leaseMs: number;
  readonly endsAt: Moment;
  readonly owner: string;
}

const FORMAT = /^L1 (held|wanted|free) ([\w-]+) (-?[1-9]\d*) (\d+) (\d+) (\d+) (-?\d+) (.*)$/s;

export function encodeLock(record: LockRecord): string {
  const { state, token, fence, cleanSince, streak, leaseMs, endsAt, owner } = record;
  return `L1 ${state} ${token} ${fence} ${cleanSince} ${streak} ${leaseMs} ${endsAt} ${owner}`;
}

/** The record with its fence and end worked out, or `undefined` if the text is not a lock record. */
export function decodeLock(data: string, writtenAt: number): LockRecord | undefined {
  const match = FORMAT.exec(data);
  if (!match) return undefined;
  const numbers = match.slice(3, 8).map(Number);
  const [fence = 0, cleanSince = 0, streak = 0, leaseMs = 0, endsAt = 0] = numbers;
  if (!numbers.every((number) => Number.isSafeInteger(Math.abs(number) + 1))) return undefined;
  const state = match[1] as LockRecord['state'];
  const [token, owner] = [match[2] as string, match[8] as string];
  return landed({ state, token, fence, cleanSince, streak, leaseMs, endsAt, owner }, writtenAt);
}

/** What a record means once the store has written it. */
export function landed(record: LockRecord, writtenAt: number): LockRecord {
  const { state, token, cleanSince, streak, leaseMs, owner } = record;
  const fence = record.fence < 0 ? Math.max(-record.fence, Math.round(writtenAt * 1000)) : record.fence;
  const endsAt = Math.ceil(absolute(record.endsAt, writtenAt));
  return { state, token, fence, cleanSince, streak, leaseMs, endsAt, owner };
}

/** Guessing what an unreadable record meant could let work run twice at once. */
export function unreadable(name: string, recordName: string): ValueError {
  const message =
    `The record "${recordName}" is damaged, or was written by a newer leasekit or by another program. ` +
    'Delete it from the store once you know that nobody relies on it.';
  return new ValueError('DAMAGED_RECORD', message, { key: name });
}
