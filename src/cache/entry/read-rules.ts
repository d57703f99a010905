import { type Entry, freshUntil, hasTag, type Policy, type Value } from './entry.ts';

/** What a reader does next. */
export type Step =
  /** Return the value. */
  | 'hit'
  /** Return the expired value. */
  | 'grace'
  /** Return the expired value, and take the lease to reload it in the background. */
  | 'refresh'
  /** Return the invalidated value. */
  | 'stale'
  /** Take the lease and load. */
  | 'lease'
  /** Wait for the lease's holder, or for the cooldown to end. */
  | 'wait'
  /** Load without caching, since a write is under way. */
  | 'bypass';

/** Drops the value and the lease if their tags have been invalidated. */
export function withoutDeadTags(entry: Entry, valueAlive: boolean, leaseAlive: boolean): Entry {
  const rest = valueAlive ? entry : withoutValue(entry);
  return leaseAlive ? rest : { ...rest, lease: undefined };
}

export function withoutValue(entry: Entry): Entry {
  return { ...entry, value: undefined, stale: undefined, backoff: undefined };
}

/** The step for a reader that names `tags`, given an entry whose own tags are known to be alive. */
export function nextStep(entry: Entry, now: number, tags: readonly string[], policy: Policy): Step {
  if (entry.writers) return 'bypass';
  const { value, stale } = entry;
  const mayLease = !entry.lease && !entry.cooldown;
  const usable = value !== undefined && suits(value, tags, policy);
  if (usable && !stale) {
    if (now < freshUntil(value)) return 'hit';
    if (now < freshUntil(value) + policy.graceMs) return mayLease && !entry.backoff ? 'refresh' : 'grace';
  }
  if (mayLease) return 'lease';
  if (!usable || !stale) return 'wait';
  // A delayed invalidation may have landed after the value's expiry.
  const staleSince = Math.min(stale.until - stale.forMs, freshUntil(value));
  // The reader's own staleMs applies too, whatever the invalidator's was.
  return policy.staleMs > 0 && now < staleSince + policy.staleMs ? 'stale' : 'wait';
}

/** A value that lacks one of the reader's tags would have survived that tag's invalidation. */
function suits(value: Value, tags: readonly string[], policy: Policy): boolean {
  return value.shape === policy.shape && (tags.length === 0 || tags.every((tag) => hasTag(value.tags, tag)));
}
