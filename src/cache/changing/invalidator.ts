import { StoreError, UnsupportedError } from '../../errors.ts';
import { EVERYTHING } from '../../memory-tier/messages.ts';
import type { Reply } from '../../store/batch.ts';
import { type Draft, type ScanPage, type Seen, UNGUARDED } from '../../store/contract.ts';
import { UNSEEN } from '../entries.ts';
import {
  type Change,
  clear,
  invalidate,
  invalidateKeepingStale,
  mergeChanges,
  UNVERSIONED,
} from '../entry/change-rules.ts';
import { EMPTY } from '../entry/entry.ts';
import { encodeEntry } from '../entry/format.ts';
import type { Parts } from '../parts.ts';
import { attemptEach, conclude, hasLanded, mayBeWatched } from './landing.ts';
import { Owed } from './owed.ts';

/** For a retry, which has only what is owed to say. */
const NOTHING_NEW: Change = { version: undefined, unversioned: false };

/** The page may belong to a shard that is gone for good. */
const STUCK_PAGE_MS = 5000;

/** Invalidates keys, tags and the whole prefix: first in the store, then in every memory tier. */
export class Invalidator {
  readonly owed: Owed;
  readonly #parts: Parts;
  /** Where the store takes few writes at a time, other calls get a turn between slices. */
  readonly #sliceSize: number;
  /** What a plain invalidation leaves of any record that has no markers. */
  readonly #afterUnguarded: Draft | undefined;
  /** Where the last clear failed, and until when that page is worth waiting for. */
  #stuck: { readonly cursor: string | undefined; readonly until: number } | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#sliceSize = parts.gateway.maxWritesInFlight;
    this.#afterUnguarded = encodeEntry(invalidate(EMPTY, 0, UNVERSIONED, parts.settings), 0);
    this.owed = new Owed(parts, {
      keys: (keys) => this.keys(keys, NOTHING_NEW),
      tags: (tags) => this.tags(tags),
      everything: () => this.#retryEverything(),
    });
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
          : await attemptEach(keys, (key) => this.#drop(key, change, reply), this.#sliceSize);
      await conclude(owed, 'keys', keys, outcomes, (failed) => owed.addKeys(failed, change)).finally(paid);
    });
  }

  async tags(tags: readonly string[]): Promise<void> {
    const { settings, groupChanges } = this.#parts;
    const { owed } = this;
    const paid = owed.paying('tags', tags);
    const outcomes = await attemptEach(
      tags,
      async (tag) => {
        if (settings.versioned) await groupChanges.noteTag(tag);
        return this.#parts.tags.invalidate(tag);
      },
      this.#sliceSize,
    );
    await conclude(owed, 'tags', tags, outcomes, (failed) => owed.addTags(failed)).finally(paid);
  }

  async everything(): Promise<void> {
    const { settings, groupChanges } = this.#parts;
    if (!settings.store.scan) {
      const advice = 'Give every entry one tag, and call invalidateTags with it.';
      throw new UnsupportedError(
        `clear() needs a scan, which the ${settings.store.label} store lacks. ${advice}`,
      );
    }
    const paid = this.owed.paying('everything');
    let cursor: string | undefined;
    try {
      await groupChanges.noteClear();
      do cursor = await this.#clearPage(cursor);
      while (cursor !== undefined);
    } catch (error) {
      this.#stuck = { cursor, until: settings.runtime.monotonic() + STUCK_PAGE_MS };
      this.owed.addEverything();
      throw error;
    }
    await this.owed.announce(EVERYTHING).finally(paid);
  }

  /** Lets the changes under way end, then pays for those that failed. */
  async close(): Promise<void> {
    const { gateway, life } = this.#parts;
    // A usual invalidation counts as under way only once its first reply asks for more.
    await gateway.drain();
    await life.untilChangesEnd(gateway.runtime);
    await this.owed.close();
  }

  /** Starting again would wipe the healthy shards at each retry, so the page that failed is tried first. */
  async #retryEverything(): Promise<void> {
    const { cursor, until = 0 } = this.#stuck ?? {};
    if (cursor !== undefined && this.#parts.settings.runtime.monotonic() < until)
      await this.#clearPage(cursor);
    await this.everything();
  }

  /** Gives the cursor of the next page. */
  async #clearPage(cursor: string | undefined): Promise<string | undefined> {
    const { settings, gateway, entries } = this.#parts;
    const { store } = settings;
    const drop = (name: string): Promise<Seen> =>
      entries.update(name, UNSEEN, (entry, now) => clear(entry, now, settings));
    const page = await gateway.call(
      entries.space,
      () => store.scan?.(entries.space, cursor) as Promise<ScanPage>,
    );
    for (const outcome of await attemptEach(page.names, drop, this.#sliceSize))
      if (!hasLanded(outcome)) throw outcome;
    return page.cursor;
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
