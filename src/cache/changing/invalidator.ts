import { StoreError } from '../../errors.ts';
import type { Reply } from '../../store/batch.ts';
import { type Draft, type Result, type Seen, UNGUARDED } from '../../store/contract.ts';
import { UNSEEN } from '../entries.ts';
import {
  type Change,
  invalidate,
  invalidateKeepingStale,
  mergeChanges,
  UNVERSIONED,
} from '../entry/change-rules.ts';
import { EMPTY } from '../entry/entry.ts';
import { encodeEntry } from '../entry/format.ts';
import type { Parts } from '../parts.ts';
import { Clearer } from './clearer.ts';
import { attemptInPasses, conclude, mayBeWatched } from './landing.ts';
import { Owed } from './owed.ts';

/** For a retry, which has only what is owed to say. */
const NOTHING_NEW: Change = { version: undefined, unversioned: false };

/** Invalidates keys, tags and the whole prefix: first in the store, then in every memory tier. */
export class Invalidator {
  readonly owed: Owed;
  readonly #parts: Parts;
  /** Where the store takes few writes at a time, other calls get a turn between slices. */
  readonly #sliceSize: number;
  /** What a plain invalidation leaves of any record that has no markers. */
  readonly #afterUnguarded: Draft | undefined;
  readonly #clearer: Clearer;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#sliceSize = parts.gateway.maxWritesInFlight;
    this.#afterUnguarded = encodeEntry(invalidate(EMPTY, 0, UNVERSIONED, parts.settings), 0);
    this.owed = new Owed(parts, {
      keys: (keys) => this.keys(keys, NOTHING_NEW),
      tags: (tags) => this.tags(tags),
      everything: () => this.#clearer.retry(),
    });
    this.#clearer = new Clearer(parts, this.owed);
  }

  keys(keys: readonly string[], change: Change): Promise<void> {
    const { settings, gateway, entries } = this.#parts;
    const key = keys[0] as string;
    if (keys.length !== 1 || change !== UNVERSIONED || settings.staleMs > 0 || this.owed.changeOf(key)) {
      return this.#dropAll(keys, change);
    }
    // The usual case needs no rule run for it, and no promise but the caller's.
    const batch = gateway.queueSwap({
      name: entries.nameOf(key),
      expected: UNGUARDED,
      draft: this.#afterUnguarded,
    });
    const { slot } = batch;
    return batch.replies.then((replies) => {
      const reply = replies[slot] as Reply;
      if (reply instanceof StoreError || !reply.wrote) return this.#dropAll(keys, change, reply);
      // A Cluster cannot tell that no tier exists, so there every call comes this way.
      return mayBeWatched([reply]) ? this.owed.announce({ keys }, key) : undefined;
    });
  }

  /** `reply` answers a first attempt on the only key. */
  #dropAll(keys: readonly string[], change: Change, reply?: Reply): Promise<void> {
    const { owed } = this;
    // An attempt that left before a debt was incurred does not pay it.
    const paid = reply ? undefined : owed.paying('keys', keys);
    return this.#parts.life.during(async () => {
      const outcomes =
        reply instanceof StoreError
          ? [reply]
          : await this.#inPasses(keys, (key) => this.#drop(key, change, reply));
      await conclude(owed, 'keys', keys, outcomes, (failed) => owed.addKeys(failed, change)).finally(paid);
    });
  }

  async tags(tags: readonly string[]): Promise<void> {
    const { settings, groupChanges } = this.#parts;
    const { owed } = this;
    const paid = owed.paying('tags', tags);
    const outcomes = await this.#inPasses(tags, async (tag) => {
      if (settings.versioned) await groupChanges.noteTag(tag);
      return this.#parts.tags.invalidate(tag);
    });
    await conclude(owed, 'tags', tags, outcomes, (failed) => owed.addTags(failed)).finally(paid);
  }

  everything(): Promise<void> {
    return this.#clearer.clear();
  }

  /** Lets the changes under way end, then pays for those that failed. */
  async close(): Promise<void> {
    const { gateway, life } = this.#parts;
    // A usual invalidation counts as under way only once its first reply asks for more.
    await gateway.drain();
    await life.untilChangesEnd(gateway.runtime);
    await this.owed.close();
  }

  #inPasses(names: readonly string[], drop: (name: string) => Promise<Seen>): Promise<Result[]> {
    return attemptInPasses(names, drop, () => this.#parts.nesting.isInUse(), this.#sliceSize);
  }

  #drop(key: string, given: Change, found: Seen = UNSEEN): Promise<Seen> {
    const { settings, gateway, entries } = this.#parts;
    const name = entries.nameOf(key);
    const owed = this.owed.changeOf(key);
    const change = owed ? mergeChanges(given, owed) : given;
    // A late retry keeps no stale copy, which would outlive `staleMs` as the caller counts it.
    const rule = settings.staleMs > 0 && !owed ? invalidateKeepingStale : invalidate;
    const apply = (seen: Seen): Promise<Seen> =>
      entries.update(name, seen, (entry, now) => {
        entries.reportMismatch(entry);
        return rule(entry, now, change, settings);
      });
    return rule === invalidate ? apply(found) : gateway.read(name).then(apply);
  }
}
