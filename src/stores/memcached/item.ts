import { hash } from 'node:crypto';
import { type DatedRecord, UNREADABLE, unreadable } from '../client-clock.ts';

const PLAIN_KEY = /^[!-~]{1,250}$/;
const HEADER = /^lk1 ([\w-]+) (\d+) (\d+|Infinity) ([gu]) /;

/** Memcached's clock moves in whole seconds, and a late tick moves it by two. */
const EXPIRY_MARGIN_SECONDS = 2;
/** Memcached reads anything longer as a Unix time. */
const MAX_RELATIVE_SECONDS = 30 * 86_400;
const MAX_UNIX_SECONDS = 2 ** 31 - 1;
const NEVER = 0;

/** Names hold no braces, so a hashed key is never another name's plain key. */
export function keyOf(name: string): string {
  return PLAIN_KEY.test(name) ? name : `{${hash('sha256', name, 'base64url')}}`;
}

export function encodeItem({ stamp, writtenAt, endsAt, guarded, data }: DatedRecord): string {
  return `lk1 ${stamp} ${writtenAt} ${endsAt} ${guarded ? 'g' : 'u'} ${data}`;
}

export function decodeItem(item: string): DatedRecord {
  const header = HEADER.exec(item);
  if (!header) return unreadable(UNREADABLE);
  return {
    data: item.slice(header[0].length),
    stamp: header[1] as string,
    writtenAt: Number(header[2]),
    endsAt: Number(header[3]),
    guarded: header[4] === 'g',
  };
}

const secondsToKeep = (ttlMs: number): number => Math.ceil(ttlMs / 1000) + EXPIRY_MARGIN_SECONDS;

export function needsServerTime(ttlMs: number): boolean {
  return secondsToKeep(ttlMs) > MAX_RELATIVE_SECONDS;
}

/** The expiry to give Memcached: never before the record's end, whatever the client's clock says. */
export function expiryOf(ttlMs: number, serverSeconds: number): number {
  if (!needsServerTime(ttlMs)) return secondsToKeep(ttlMs);
  const end = serverSeconds + secondsToKeep(ttlMs);
  return end <= MAX_UNIX_SECONDS ? end : NEVER;
}
