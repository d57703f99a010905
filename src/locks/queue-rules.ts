import type { Draft } from '../store/contract.ts';
import type { Clock, Successor } from './rules.ts';

/** A waiter refreshes its entry at half of this. */
const ENTRY_LIFE_MS = 10_000;
/** Leaves a waiter time to refresh its entry. */
export const MAX_POLL_MS = 4000;
/** Under steady contention, what the store said this recently decides who is next, and saves a request. */
export const FRESH_MS = 8;
/** Each instance has one entry at most. Those that find no room poll until there is some. */
const MAX_ENTRIES = 256;

/** One waiter in a lock's queue. The queue only orders waiters: no promise rests on it. */
export interface QueueEntry extends Successor {
  /** When it began to wait. */
  readonly since: number;
  readonly expiresAt: number;
}

const ENTRY = /^([\w-]+),(\d{1,5}),(\d{1,15}),(\d{1,15})$/;

/** The live entries, first in line first. What cannot be read is left out, and repaired by the next write. */
export function decodeQueue(data: string | undefined, now: number): QueueEntry[] {
  const [version, ...texts] = data?.split(' ') ?? [];
  if (version !== 'Q1') return [];
  return texts.flatMap((text) => {
    const [, ticket, reserveMs, since, expiresAt] = ENTRY.exec(text) ?? [];
    if (!ticket || Number(expiresAt) <= now) return [];
    return { ticket, reserveMs: Number(reserveMs), since: Number(since), expiresAt: Number(expiresAt) };
  });
}

export function queueDraft(entries: readonly QueueEntry[], durable: boolean): Draft | undefined {
  if (entries.length === 0) return undefined;
  const texts = entries.map(
    (entry) => `${entry.ticket},${entry.reserveMs},${entry.since},${entry.expiresAt}`,
  );
  return { data: `Q1 ${texts.join(' ')}`, ttlMs: ENTRY_LIFE_MS, durable };
}

/** A released lock waits for its successor long enough for one that missed the wake-up to poll. */
export function entryFor(ticket: string, pollMs: number, waitedMs: number, now: number): QueueEntry {
  const since = Math.max(0, Math.round(now - waitedMs));
  return { ticket, reserveMs: pollMs + 200, since, expiresAt: Math.round(now + ENTRY_LIFE_MS) };
}

/** The queue with `entry` added or refreshed, or `undefined` if there is nothing to write. */
export function joined(
  entries: readonly QueueEntry[],
  entry: QueueEntry,
  clock: Clock,
): QueueEntry[] | undefined {
  const present = entries.find(({ ticket }) => ticket === entry.ticket);
  if (present) {
    if (entry.expiresAt - present.expiresAt < ENTRY_LIFE_MS / 2) return undefined;
    return entries.map((each) => (each === present ? { ...each, expiresAt: entry.expiresAt } : each));
  }
  if (entries.length >= MAX_ENTRIES) return undefined;
  // Ordered by clients' clocks, the machine with the slowest clock would always come first.
  return clock === 'client' ? [...entries, entry] : [...entries, entry].sort((a, b) => a.since - b.since);
}

/** The queue without these tickets, or `undefined` if there is nothing to write. */
export function without(
  entries: readonly QueueEntry[],
  tickets: readonly (string | undefined)[],
): QueueEntry[] | undefined {
  const rest = entries.filter(({ ticket }) => !tickets.includes(ticket));
  return rest.length < entries.length ? rest : undefined;
}

/** Where nothing pushes, a waiter looks often while it is near the front and the queue is moving. */
export function pollDelayMs(position: number, stillMs: number, pollMs: number): number {
  return position < 0 ? pollMs : Math.min(pollMs, Math.max(2 * (position + 1), stillMs / 4));
}
