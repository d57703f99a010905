import type { Seen } from '../../store/contract.ts';
import { checkEntryTags } from '../call-options.ts';
import type { Rule } from '../entries.ts';
import { hasTag, mergeTags, NO_TAGS, type TagVersions, type Value, type Version } from '../entry/entry.ts';
import {
  fill,
  holds,
  releaseLease,
  type releaseUncached,
  renewLease,
  tagLease,
} from '../entry/lease-rules.ts';
import type { Parts } from '../parts.ts';
import type { Loaded } from './load.ts';

/** A load lease that this process was granted. Store failures are reported here, and end in "not cached". */
export class LoadLease {
  readonly name: string;
  readonly id: string;
  /** The tags that the load was started with. */
  readonly firstTags: readonly string[];
  tags: TagVersions = NO_TAGS;
  /** Why it can no longer be filled, or joined. */
  ended: Loaded['source'] | undefined;
  /** Called when it runs out, so that readers who joined the load may take over. */
  onExpiry: Set<() => void> | undefined;
  /** Settles when every `addTags` so far has. */
  tagging: Promise<boolean> | undefined;
  readonly #parts: Parts;
  readonly #askedAt: number;
  #validUntil: number;
  #seen: Seen;
  readonly #nextTags: string[] = [];
  #renewing = false;
  #released: Promise<void> | undefined;

  /** `askedAt`: when the request that was granted the lease left, on the monotonic clock. */
  constructor(parts: Parts, name: string, granted: Seen, askedAt: number, firstTags: readonly string[]) {
    this.name = name;
    this.id = granted.stamp;
    this.firstTags = firstTags;
    this.#parts = parts;
    this.#seen = granted;
    this.#askedAt = askedAt;
    this.#validUntil = askedAt + parts.settings.leaseMs;
  }

  /** Checked at use, since a paused process runs other code before its timers fire. */
  isLive(now: number): boolean {
    if (!this.ended && now >= this.#validUntil) {
      void this.release();
      for (const listener of this.onExpiry ?? []) listener();
    }
    return !this.ended;
  }

  /** Renews once a third of the lease has passed, up to `maxLoadMs`. */
  maintain(now: number): void {
    const { leaseMs, maxLoadMs } = this.#parts.settings;
    const lastMoment = this.#askedAt + maxLoadMs;
    const due = this.#validUntil - now <= (leaseMs * 2) / 3 && this.#validUntil < lastMoment;
    if (this.isLive(now) && due && !this.#renewing)
      void this.#renew(now, Math.min(leaseMs, Math.ceil(lastMoment - now)));
  }

  /** Resolves, once other readers can see the tags on the lease, with whether one has recently changed. */
  addTags(tags: readonly string[]): Promise<boolean> {
    // One step at a time, for all the tags that came meanwhile: steps in parallel would spoil each other's swaps.
    if (this.#nextTags.length === 0) {
      this.tagging = Promise.resolve(this.tagging).then(() => this.#pin(this.#nextTags.splice(0)));
      // The limit is enforced when the load ends too, for a loader that swallows this rejection.
      this.tagging.catch(() => undefined);
    }
    this.#nextTags.push(...tags);
    return this.tagging as Promise<boolean>;
  }

  /** Resolves with whether the value was cached. If not, `ended` says why. */
  fill(value: Value, version: Version | undefined): Promise<boolean> | false {
    if (this.tags.length === 0) return this.#store(value, version);
    // A fill under dead tags would never be served, but its caller would be told that it was cached.
    return this.#parts.tags.keepAlive(this.tags, value.freshMs + value.graceMs).then(
      (alive) => (alive ? this.#store(value, version) : this.release().then(() => false)),
      (error) => this.#fail(error),
    );
  }

  /** Never rejects: a lease that cannot be released runs out. */
  release(why: Loaded['source'] = 'lost', rule: typeof releaseUncached = releaseLease): Promise<void> {
    const { settings } = this.#parts;
    this.ended ??= why;
    this.#released ??= this.#apply((entry, now) => rule(entry, this.id, settings, now)).then(
      () => undefined,
      (error) => settings.reporter.report(error),
    );
    return this.#released;
  }

  #store(value: Value, version: Version | undefined): Promise<boolean> | false {
    const { settings, entries } = this.#parts;
    if (!this.isLive(settings.runtime.monotonic())) return false;
    let outcome: Loaded['source'] = 'lost';
    const rule: Rule = (entry) => {
      const next = fill(entry, this.id, value, version, settings);
      outcome = next?.value === value ? 'filled' : next ? 'uncached' : 'lost';
      return next;
    };
    return entries.update(this.name, this.#seen, rule).then(
      () => {
        this.ended = outcome;
        return outcome === 'filled';
      },
      (error) => this.#fail(error),
    );
  }

  async #pin(named: readonly string[]): Promise<boolean> {
    const tags = named.filter((tag) => !hasTag(this.tags, tag));
    checkEntryTags([...this.tags.map(([tag]) => tag), ...tags]);
    const lagging = this.#parts.settings.replicaLagMs > 0;
    if (tags.length === 0) return false;
    if (this.ended) return lagging;
    let recentlyChanged = lagging;
    try {
      const pinned = await this.#parts.tags.pin(tags);
      this.tags = mergeTags(this.tags, pinned.versions);
      await this.#apply((entry) => tagLease(entry, this.id, pinned.versions));
      // A reader that came after an invalidation may have joined while the lease did not show these tags.
      recentlyChanged =
        pinned.recentlyChanged || (lagging && !(await this.#parts.tags.areAlive(pinned.versions)));
    } catch (error) {
      this.#fail(error);
    }
    return recentlyChanged;
  }

  async #renew(now: number, forMs: number): Promise<void> {
    const { settings, tags } = this.#parts;
    this.#renewing = true;
    try {
      await this.#apply((entry) => (this.ended ? undefined : renewLease(entry, this.id, forMs)));
      this.#validUntil = now + forMs;
      if (this.tags.length > 0 && !this.ended && !(await tags.keepAlive(this.tags, forMs)))
        await this.release();
    } catch (error) {
      // There may be time for another attempt.
      settings.reporter.report(error);
    }
    this.#renewing = false;
  }

  async #apply(rule: Rule): Promise<void> {
    this.#seen = await this.#parts.entries.update(this.name, this.#seen, (entry, now, seen) => {
      if (!holds(entry, this.id)) this.ended ??= 'lost';
      return rule(entry, now, seen);
    });
  }

  #fail(error: unknown): false {
    this.#parts.settings.reporter.report(error);
    void this.release('unavailable');
    return false;
  }
}
