import type { Draft, Seen } from '../store/contract.ts';

// 1,<lifeMs>           when it is created: its stamp is its version
// 1,<lifeMs>,<createdAt>,<version>   once it has been dated, or its life extended
const FORMAT = /^1,(\d{1,15})(?:,(\d{1,15}(?:\.\d+)?),(.+))?$/s;

export interface TagRecord {
  readonly version: string;
  readonly createdAt: number;
  readonly until: number;
  /** Still the record that created it. */
  readonly original: boolean;
}

/** `undefined` for a record that is absent, damaged, or inherited and so perhaps invalidated since. */
export function decodeTag(seen: Seen): TagRecord | undefined {
  const match = seen.data === undefined || seen.inherited ? null : FORMAT.exec(seen.data);
  if (!match) return undefined;
  const [, lifeMs, createdAt = seen.writtenAt, version = seen.stamp] = match;
  return {
    version,
    createdAt: Number(createdAt),
    until: seen.writtenAt + Number(lifeMs),
    original: match[2] === undefined,
  };
}

export function newTag(lifeMs: number): Draft {
  return { data: `1,${lifeMs}`, ttlMs: lifeMs };
}

/** The same version with at least `neededMs` to live, or `undefined` if it has that already. */
export function extendTag(tag: TagRecord, now: number, neededMs: number): Draft | undefined {
  if (tag.until - now >= neededMs) return undefined;
  // A round figure, so that the extensions of many fills are identical and merge into one.
  return rewriteTag(tag.version, tag.createdAt, 2 ** Math.ceil(Math.log2(neededMs) + 1));
}

export function rewriteTag(version: string, createdAt: number, lifeMs: number): Draft {
  return { data: `1,${lifeMs},${createdAt},${version}`, ttlMs: lifeMs };
}
