import { createHash, timingSafeEqual } from 'node:crypto';
import { Codec } from '../values/codec.ts';
import { EncodedValue } from '../values/encoded.ts';

/** It knows no registered class, so it shows each instance as what that instance stores. */
const bare = new Codec({});

/**
 * A test for stored values whose time does not depend on how much of `expected` is right. Digests are
 * compared, so neither a common start nor an equal length shows.
 */
export function equalTo(expected: unknown, codec: Codec, key: string): (stored: unknown) => boolean {
  const digestOf = (value: unknown): Buffer =>
    createHash('sha256')
      .update(spell(bare.decodeAnyType(codec.encode(value, key), key), key))
      .digest();
  // A stored value has made this round trip too, and a registered class may change on the way.
  const wanted = digestOf(codec.decode(codec.encode(expected, key), key));
  return (stored) => timingSafeEqual(digestOf(stored), wanted);
}

/** One text for equal values. The codec's own shows the order of fields, and which parts are one object. */
function spell(value: unknown, key: string): string {
  const list = (kind: string, parts: Iterable<unknown>): string =>
    `${kind}(${Array.from(parts, (part) => spell(part, key)).join()})`;
  if (Array.isArray(value)) return list('Array', value);
  if (value instanceof Set) return list('Set', value);
  if (value instanceof Map) return list('Map', value);
  if (value instanceof EncodedValue) return list('Class', [value.type, value.value]);
  if (Object.prototype.toString.call(value) !== '[object Object]') return bare.encode(value, key);
  const fields = Object.entries(value as object).sort(([one], [other]) => (one < other ? -1 : 1));
  return list('Object', fields);
}
