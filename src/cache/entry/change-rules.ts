import { absolute, afterWrite } from '../../store/moment.ts';
import {
  EMPTY,
  type Entry,
  freshUntil,
  isEvidence,
  type Marker,
  markersOf,
  mergeTags,
  NO_TAGS,
  type Policy,
  type TagVersions,
  type Value,
  type Version,
} from './entry.ts';
import { cached } from './lease-rules.ts';
import { floorAfterChange, isBelowFloor } from './version-rules.ts';

/** What is known of a change to the data behind a key. */
export interface Change {
  /** The highest version named. */
  readonly version: Version | undefined;
  /** Some of it came with no version. */
  readonly unversioned: boolean;
}

export const UNVERSIONED: Change = { version: undefined, unversioned: true };

export function mergeChanges(first: Change, second: Change): Change {
  const secondIsHigher = first.version === undefined || (second.version ?? first.version) > first.version;
  return {
    version: secondIsHigher ? second.version : first.version,
    unversioned: first.unversioned || second.unversioned,
  };
}

/**
 * Drops the value and the load lease, and notes the change. Markers follow the entry as well as the policy,
 * so a process that lacks an option does not undo it. The change may still commit within `pendingMs`.
 */
export function invalidate(entry: Entry, now: number, change: Change, policy: Policy, pendingMs = 0): Entry {
  const seenLagMs = isEvidence(entry.changed) ? entry.changed.lagMs : 0;
  const seenVersioned = entry.floor !== undefined || isEvidence(entry.unversioned);
  const lagMs = Math.max(policy.replicaLagMs, seenLagMs);
  const versioned = policy.versioned || seenVersioned;
  const precaution = (seen: boolean): true | undefined => (policy.guessing && !seen) || undefined;
  const atLeast = (marker: Marker | undefined, ms: number): number =>
    marker && absolute(marker.until, now) > now + pendingMs + ms ? marker.until : afterWrite(pendingMs + ms);
  return {
    ...markersOf(entry),
    floor: floorAfterChange(entry, now, change.version, policy),
    unversioned:
      versioned && change.unversioned
        ? { until: atLeast(entry.unversioned, policy.floorMs), precaution: precaution(seenVersioned) }
        : entry.unversioned,
    changed:
      lagMs > 0
        ? {
            until: atLeast(entry.changed, lagMs),
            lagMs: policy.guessing ? seenLagMs || lagMs : lagMs,
            precaution: precaution(seenLagMs > 0),
          }
        : entry.changed,
  };
}

/** As `invalidate`, but a value that had not expired stays as a stale copy. Its time is never extended. */
export function invalidateKeepingStale(entry: Entry, now: number, change: Change, policy: Policy): Entry {
  const invalidated = invalidate(entry, now, change, policy);
  const { value, stale } = entry;
  if (!value || (!stale && now >= freshUntil(value))) return invalidated;
  return {
    ...invalidated,
    value,
    stale: stale ?? { until: afterWrite(policy.staleMs), forMs: policy.staleMs },
  };
}

/**
 * What `clear` makes of an entry. One that is only markers is rewritten, to stop a `set` under way, but they are
 * not renewed, or frequent clears would keep every key for ever. Under the same option, the clear's own note covers it.
 */
export function clear(entry: Entry, now: number, policy: Policy): Entry {
  const invalidated = invalidate(entry, now, UNVERSIONED, policy);
  if (entry.value || entry.lease || entry.writers || markersOf(entry) === EMPTY) return invalidated;
  return {
    ...invalidated,
    changed: policy.replicaLagMs > 0 ? entry.changed : invalidated.changed,
    unversioned: (policy.versioned && entry.unversioned) || invalidated.unversioned,
  };
}

/** A tag's invalidation leaves no mark on its entries, and a failover may lose one, so the next reader does. */
export function noteUnmarkedChange(entry: Entry, now: number, policy: Policy): Entry {
  if (!entry.floor) return entry;
  const { floor, unversioned } = invalidate(entry, now, UNVERSIONED, policy);
  return { ...entry, floor, unversioned };
}

/** Takes or renews a write lease. The markers cover a writer that commits at its very end, and dies. */
export function beginWrite(entry: Entry, now: number, id: string, policy: Policy): Entry {
  const writers = [...otherWriters(entry, id), { id, until: afterWrite(policy.leaseMs) }];
  return { ...invalidate(entry, now, UNVERSIONED, policy, policy.leaseMs), writers };
}

export function endWrite(entry: Entry, now: number, id: string, policy: Policy): Entry {
  const writers = otherWriters(entry, id);
  return {
    ...invalidate(entry, now, UNVERSIONED, policy),
    writers: writers.length > 0 ? writers : undefined,
  };
}

function otherWriters(entry: Entry, id: string): NonNullable<Entry['writers']> {
  return entry.writers?.filter((writer) => writer.id !== id) ?? [];
}

export type SetVerdict = 'store' | 'invalidate' | 'ignore';

/** `doubted`: something outside the entry, such as a recent `clear`, may hide a newer change. */
export function judgeSet(entry: Entry, version: Version, doubted: boolean): SetVerdict {
  if (isBelowFloor(entry, version)) return 'ignore';
  return doubted || entry.writers || entry.unversioned ? 'invalidate' : 'store';
}

/** Write-through. The value inherits the tags of what it replaces. `undefined`: leave the entry alone. */
export function set(
  entry: Entry,
  now: number,
  value: Value,
  version: Version,
  doubted: boolean,
  policy: Policy,
): Entry | undefined {
  const verdict = judgeSet(entry, version, doubted);
  if (verdict === 'ignore') return undefined;
  const invalidated = invalidate(entry, now, { version, unversioned: false }, policy);
  if (verdict === 'invalidate') return invalidated;
  return cached(invalidated, { ...value, tags: tagsAfterSet(entry, value) }, version, policy);
}

export function tagsAfterSet(entry: Entry, value: Value): TagVersions {
  return mergeTags(mergeTags(value.tags, entry.value?.tags ?? NO_TAGS), entry.lease?.tags ?? NO_TAGS);
}
