import { EMPTY, type Entry, freshUntil, type Marker, parseVersion, type Value } from './entry/entry.ts';
import { decodeEntry } from './entry/format.ts';
import type { Parts } from './parts.ts';
import type { Inspection } from './types.ts';

/** Describes a key's record without changing it. */
export async function inspectEntry(
  key: string,
  { gateway, entries, tags, codec }: Parts,
): Promise<Inspection> {
  const seen = await gateway.read(entries.nameOf(key));
  const decoded = decodeEntry(seen);
  const entry = decoded ?? EMPTY;
  const { value, lease, floor } = entry;
  const timeLeft = ({ until }: Marker): { ttlMs: number } => ({ ttlMs: Math.ceil(until - seen.now) });
  const version = floor && parseVersion(floor.version);
  const valueless: Inspection = {
    state: decoded ? 'absent' : 'damaged',
    value: undefined,
    filledAt: value && new Date(value.filledAt),
    ttlMs: 0,
    tags: value?.tags.map(([tag]) => tag) ?? [],
    shape: value?.shape || undefined,
    version: Number.isSafeInteger(Number(version)) ? Number(version) : version,
    lease: lease && (await tags.areAlive(lease.tags)) ? timeLeft(lease) : undefined,
    writeLeases: entry.writers?.map(timeLeft) ?? [],
  };
  if (decoded && seen.inherited) return { ...valueless, state: 'invalid' };
  if (!value) return valueless;
  if (!(await tags.areAlive(value.tags))) return { ...valueless, state: 'invalid' };
  const { state, until } = stateOf(entry, value, seen.now);
  try {
    return { ...valueless, state, value: codec.decodeAnyType(value.payload, key), ...timeLeft({ until }) };
  } catch {
    return { ...valueless, state: 'damaged' };
  }
}

function stateOf({ stale }: Entry, value: Value, now: number): Marker & Pick<Inspection, 'state'> {
  if (stale) return { state: 'stale', until: stale.until };
  const until = freshUntil(value);
  return now < until ? { state: 'fresh', until } : { state: 'grace', until: until + value.graceMs };
}
