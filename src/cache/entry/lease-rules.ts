import { afterWrite } from '../../store/moment.ts';
import {
  EMPTY,
  type Entry,
  freshUntil,
  type Lease,
  markersOf,
  mergeTags,
  NEW_LEASE,
  NO_TAGS,
  type Policy,
  type TagVersions,
  type Value,
  type Version,
} from './entry.ts';
import { withoutValue } from './read-rules.ts';
import { floorAfterChange, floorUnder, passesFloor } from './version-rules.ts';

const MAX_BACKOFF_MS = 1000;

/** For an entry that has no live lease, writer or cooldown. */
export function grantLease(entry: Entry, policy: Policy): Entry {
  const { leaseMs, minLoadIntervalMs } = policy;
  return {
    ...entry,
    lease: { id: NEW_LEASE, until: afterWrite(leaseMs), tags: NO_TAGS },
    cooldown: minLoadIntervalMs > 0 ? { until: afterWrite(minLoadIntervalMs) } : undefined,
  };
}

export function markAwaited(entry: Entry, lease: Lease): Entry {
  return { ...entry, lease: { ...lease, awaited: true } };
}

export function holds(entry: Entry, id: string): entry is Entry & { readonly lease: Lease } {
  return entry.lease?.id === id;
}

// Each rule below is for the lease's holder, and gives `undefined` if the lease is no longer there.

export function renewLease(entry: Entry, id: string, forMs: number): Entry | undefined {
  return holds(entry, id) ? { ...entry, lease: { ...entry.lease, until: afterWrite(forMs) } } : undefined;
}

/** Lets other readers see that the lease dies with these tags. */
export function tagLease(entry: Entry, id: string, tags: TagVersions): Entry | undefined {
  if (!holds(entry, id)) return undefined;
  return { ...entry, lease: { ...entry.lease, tags: mergeTags(entry.lease.tags, tags) } };
}

/** After a failed refresh, the readers of the expired value must not all try again at once. */
export function releaseLease(entry: Entry, id: string, policy: Policy): Entry | undefined {
  if (!holds(entry, id)) return undefined;
  const backoffMs = Math.min(MAX_BACKOFF_MS, Math.floor(policy.graceMs / 4));
  const backsOff = backoffMs > 0 && entry.value !== undefined && !entry.stale;
  return { ...entry, lease: undefined, backoff: backsOff ? { until: afterWrite(backoffMs) } : undefined };
}

/** After a load that may have been built from an old value. Its readers must not wait a whole interval for the next. */
export function releaseDoubtful(entry: Entry, id: string, policy: Policy): Entry | undefined {
  return releaseLease({ ...entry, cooldown: undefined }, id, policy);
}

/** After a load whose value is not to be cached. It has still shown that the expired one is out of date. */
export function releaseUncached(entry: Entry, id: string, policy: Policy, now: number): Entry | undefined {
  if (!entry.value || entry.stale || now < freshUntil(entry.value)) return releaseLease(entry, id, policy);
  const floor = floorAfterChange(entry, now, undefined, policy);
  return releaseLease({ ...withoutValue(entry), floor }, id, policy);
}

/** Stores the value in place of the lease and any older copy, or only releases if the value is too old. */
export function fill(
  entry: Entry,
  id: string,
  value: Value,
  version: Version | undefined,
  policy: Policy,
): Entry | undefined {
  if (!holds(entry, id)) return undefined;
  return passesFloor(entry, version, policy)
    ? cached(entry, value, version, policy)
    : releaseLease(entry, id, policy);
}

/** The entry with `value` as its only value, and no lease. */
export function cached(entry: Entry, value: Value, version: Version | undefined, policy: Policy): Entry {
  const markers = markersOf(entry);
  if (markers === EMPTY && version === undefined) return { value };
  return { ...markers, value, floor: floorUnder(entry, value, version, policy) };
}
