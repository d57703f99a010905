import { ABSENT, absent, type Draft, type Seen, UNGUARDED } from '../store/contract.ts';

/** A record as a store without a clock keeps it. Its times come from the client that wrote it. */
export interface DatedRecord {
  readonly data: string;
  readonly stamp: string;
  readonly writtenAt: number;
  readonly endsAt: number;
  readonly guarded: boolean;
}

/** The stamp of an item that carries none of its own. */
export const UNREADABLE = 'unreadable-item';

export function unreadable(stamp: string): DatedRecord {
  return { data: '', stamp, writtenAt: 0, endsAt: Number.POSITIVE_INFINITY, guarded: false };
}

export function dated(draft: Draft, stamp: string, now: number): DatedRecord {
  const { data, ttlMs, guarded = false } = draft;
  return { data, stamp, writtenAt: now, endsAt: now + ttlMs, guarded };
}

export function looksAlive(record: DatedRecord | undefined, now: number): record is DatedRecord {
  return record !== undefined && record.endsAt > now;
}

/** A stamp matches whatever the time, since the record may look alive to the client that holds it. */
export function matches(expected: string, record: DatedRecord | undefined, now: number): boolean {
  if (expected === ABSENT) return !looksAlive(record, now);
  if (expected === UNGUARDED) return !(looksAlive(record, now) && record.guarded);
  return expected === record?.stamp;
}

/** A write is answered with its own record, even one that ran out on the way. */
export function see(record: DatedRecord | undefined, now: number, wrote: boolean): Seen {
  if (!record || !(wrote || looksAlive(record, now))) return absent(now, wrote);
  return {
    data: record.data,
    stamp: record.stamp,
    writtenAt: record.writtenAt,
    now,
    inherited: false,
    wrote,
  };
}
