import type { Draft, Seen } from '../../store/contract.ts';
import { absolute } from '../../store/moment.ts';
import {
  EMPTY,
  type Entry,
  type Lease,
  type Marker,
  markersOf,
  NEW_LEASE,
  NO_TAGS,
  type Value,
} from './entry.ts';
import { type Extras, parseExtras } from './extras.ts';

// 1,<freshMs>,<graceMs>,<payload length>,<extras as JSON, or nothing>\n<payload>
const START = '1,';
const COMMA = 44;
const NEWLINE = 10;
const MAX_DIGITS = 15;
const NO_EXTRAS: Extras = {};

/** A record with nothing in it. */
export const BLANK_DATA = '1,0,0,0,\n';

/**
 * The entry as it stands at `now`, with absolute times; `undefined` if the record is damaged. An inherited
 * record may have missed invalidations, so only its markers count.
 */
export function decodeEntry(seen: Seen, now: number = seen.now): Entry | undefined {
  const { data } = seen;
  if (data === undefined) return EMPTY;
  if (!data.startsWith(START)) return undefined;
  cursor = START.length;
  const freshMs = nextNumber(data);
  const graceMs = nextNumber(data);
  const payloadAt = data.length - nextNumber(data);
  // Written so that NaN, from a field that is no number, fails it.
  if (!(freshMs + graceMs >= 0 && payloadAt > cursor && data.charCodeAt(payloadAt - 1) === NEWLINE))
    return undefined;
  const payload = data.slice(payloadAt);
  const extras = payloadAt > cursor + 1 ? parseExtras(data.slice(cursor, payloadAt - 1)) : NO_EXTRAS;
  if (!extras) return undefined;

  const { writtenAt } = seen;
  const stale = current(extras.stale, writtenAt, now);
  const filledAt = extras.filledAt ?? writtenAt;
  const kept = payload !== '' && (extras.stale ? stale : now < filledAt + freshMs + graceMs);
  const value: Value | undefined = kept
    ? { payload, filledAt, freshMs, graceMs, shape: extras.shape ?? '', tags: extras.tags ?? NO_TAGS }
    : undefined;
  const entry = extras === NO_EXTRAS ? { value } : withMarkers(value, extras, seen, now);
  return seen.inherited ? markersOf(entry) : entry;
}

/** Where `nextNumber` reads. Every hit parses a header, and a regular expression takes five times as long. */
let cursor = 0;

/** The whole number up to the next comma, or NaN. */
function nextNumber(data: string): number {
  const start = cursor;
  let number = 0;
  let code = data.charCodeAt(cursor++);
  for (; code >= 48 && code <= 57; code = data.charCodeAt(cursor++)) number = number * 10 + (code - 48);
  const digits = cursor - 1 - start;
  return code === COMMA && digits > 0 && digits <= MAX_DIGITS ? number : Number.NaN;
}

function withMarkers(value: Value | undefined, extras: Extras, seen: Seen, now: number): Entry {
  const { writtenAt } = seen;
  const writers = extras.writers?.flatMap((writer) => current(writer, writtenAt, now) ?? []);
  return {
    value,
    stale: value && current(extras.stale, writtenAt, now),
    backoff: value && current(extras.backoff, writtenAt, now),
    lease: extras.lease && currentLease(extras.lease, seen, now),
    writers: writers?.length ? writers : undefined,
    floor: current(extras.floor, writtenAt, now),
    unversioned: current(extras.unversioned, writtenAt, now),
    changed: current(extras.changed, writtenAt, now),
    cooldown: current(extras.cooldown, writtenAt, now),
  };
}

function currentLease(
  { id, until: moment, tags, awaited }: Lease,
  seen: Seen,
  now: number,
): Lease | undefined {
  const until = absolute(moment, seen.writtenAt);
  return until > now ? { id: id === NEW_LEASE ? seen.stamp : id, until, tags, awaited } : undefined;
}

function current<M extends Marker>(marker: M | undefined, writtenAt: number, now: number): M | undefined {
  if (!marker) return undefined;
  const until = absolute(marker.until, writtenAt);
  return until > now ? { ...marker, until } : undefined;
}

/** The record for an entry, or `undefined` if nothing is left to keep. `now` is a past time of the store. */
export function encodeEntry(entry: Entry, now: number): Draft | undefined {
  const { value, stale, lease } = entry;
  const markers = markersOf(entry);
  if (!value && !lease && markers === EMPTY) return undefined;

  let until = now + 1;
  if (value && !stale) until = Math.max(until, absolute(value.filledAt, now) + value.freshMs + value.graceMs);
  let extras = '';
  if (lease || markers !== EMPTY || stale || entry.backoff || (value && !isBare(value))) {
    const { floor, unversioned, changed, cooldown, writers = [] } = entry;
    for (const marker of [stale, lease, floor, unversioned, changed, cooldown, ...writers]) {
      if (marker) until = Math.max(until, absolute(marker.until, now));
    }
    extras = JSON.stringify(extrasOf(entry));
  }
  const payload = value?.payload ?? '';
  return {
    data: `1,${value?.freshMs ?? 0},${value?.graceMs ?? 0},${payload.length},${extras}\n${payload}`,
    // Rounded to microseconds first, so that floating-point dust adds no millisecond.
    ttlMs: Math.ceil(Math.round((until - now) * 1000) / 1000),
    // An invalidation deletes other records unseen. These it must see, to keep markers and wake waiters.
    guarded: markers !== EMPTY || lease?.awaited === true,
    durable: entry.writers !== undefined,
  };
}

function isBare(value: Value): boolean {
  return value.filledAt < 0 && value.shape === '' && value.tags.length === 0;
}

function extrasOf({ value, ...rest }: Entry): Extras {
  return {
    filledAt: value && value.filledAt >= 0 ? value.filledAt : undefined,
    shape: value?.shape || undefined,
    tags: value?.tags.length ? value.tags : undefined,
    ...rest,
  };
}
