import { createHash } from 'node:crypto';

/** The longest prefix, in UTF-16 code units. */
export const MAX_PREFIX_LENGTH = 100;
/** Longer keys are hashed. With the longest prefix, a name then stays within the contract's 1,024 bytes. */
const MAX_PLAIN_KEY_LENGTH = 160;

// Braces would choose a Redis Cluster slot, PostgreSQL refuses NUL, and UTF-8 merges lone surrogates.
const UNSAFE = /[%{}\0\ud800-\udfff]/u;
const UNSAFE_IN_KEY = new RegExp(UNSAFE, 'gu');
const UNSAFE_IN_PREFIX = new RegExp(`#|${UNSAFE.source}`, 'gu');

function escapeCharacter(character: string): string {
  const hex = character.charCodeAt(0).toString(16);
  return hex.length > 2 ? `%u${hex.slice(1)}` : `%${hex.padStart(2, '0')}`;
}

/**
 * The start of the names of one kind of record, such as `users:c#`. A prefix cannot hold a bare `#`, so no
 * namespace is the start of another.
 */
export function namespace(prefix: string, kind: string): string {
  return `${prefix.replace(UNSAFE_IN_PREFIX, escapeCharacter)}:${kind}#`;
}

/** The name under which a store keeps `key`. Distinct keys get distinct names. */
export function recordName(space: string, key: string): string {
  const text = UNSAFE.test(key) ? key.replace(UNSAFE_IN_KEY, escapeCharacter) : key;
  if (text.length <= MAX_PLAIN_KEY_LENGTH) return space + text;
  return `${space}%h${createHash('sha256').update(text).digest('base64url')}`;
}
