import { createHash, timingSafeEqual } from 'node:crypto';
import type { Codec } from '../values/codec.ts';

/**
 * A test for stored values whose time does not depend on how much of `expected` is right. Digests are
 * compared, so neither a common start nor an equal length shows.
 */
export function equalTo(expected: unknown, codec: Codec, key: string): (stored: unknown) => boolean {
  const digestOf = (value: unknown): Buffer =>
    createHash('sha256')
      .update(codec.encode(inOrder(value), key))
      .digest();
  // The round trip refuses what cannot be stored, such as a cycle, before `inOrder` walks it.
  const wanted = digestOf(codec.decode(codec.encode(expected, key), key));
  return (stored) => timingSafeEqual(digestOf(stored), wanted);
}

/** A copy in which equal objects list their fields alike. */
function inOrder(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inOrder);
  if (value instanceof Map) return new Map([...value].map(([key, item]) => [key, inOrder(item)]));
  if (value instanceof Date) return new Date(value);
  if (typeof value !== 'object' || value === null) return value;
  const prototype: object | null = Object.getPrototypeOf(value);
  if (prototype !== null && Object.getPrototypeOf(prototype) !== null) return value;
  const fields = Object.entries(value).sort(([one], [other]) => (one < other ? -1 : 1));
  return Object.fromEntries(fields.map(([name, field]) => [name, inOrder(field)]));
}
