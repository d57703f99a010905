import { aboutKey, StoreError, UnsupportedError } from '../../errors.ts';
import type { Reply } from '../../store/batch.ts';
import { type Draft, type ScanPage, type Seen, UNGUARDED } from '../../store/contract.ts';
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
import { Owed } from './owed.ts';

/** For a retry, which has only what is owed to say. */
const NOTHING_NEW: Change = { version: undefined, unversioned: false };

type Outcome = Seen | Error;

function hasLanded(outcome: Outcome | undefined): outcome is Seen {
  return outcome !== undefined && 'stamp' in outcome;
}

/** Invalidates keys, tags and the whole prefix: first in the store, then in every memory tier. */
export class Invalidator {
  readonly owed: Owed;
  readonly #parts: Parts;
  /** What a plain invalidation leaves of any record that has no markers. */
  readonly #afterUnguarded: Draft | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#afterUnguarded = encodeEntry(invalidate(EMPTY, 0, UNVERSIONED, parts.settings), 0);
    this.owed = new Owed(parts, {
      keys: (keys) => this.keys(keys, NOTHING_NEW),
      tags: (tags) => this.tags(tags),
      everything: () => this.everything(),
    });
  }

  keys(keys: readonly string[], change: Change): Promise<void> {
    const { settings, gateway, entries, life } = this.#parts;
    const key = keys[0] as string;
    if (keys.length !== 1 || change !== UNVERSIONED || settings.staleMs > 0 || this.owed.changeOf(key)) {
      return life.during(() => this.#dropAll(keys, change));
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
      return reply instanceof StoreError || mayBeWatched([reply])
        ? life.during(() => this.#dropAll(keys, change, reply))
        : undefined;
    });
  }

  /** `reply` answers a first attempt on the only key. */
  async #dropAll(keys: readonly string[], change: Change, reply?: Reply): Promise<void> {
    // An attempt that left before a debt was incurred does not pay it.
    const paid = reply ? undefined : this.owed.paying('keys', keys);
    const outcomes =
      reply instanceof StoreError || reply?.wrote
        ? [reply]
        : await this.#attemptEach(keys, (key) => this.#drop(key, change, reply));
    await this.#conclude('keys', keys, outcomes, paid, (failed) => this.owed.addKeys(failed, change));
  }

  async tags(tags: readonly string[]): Promise<void> {
    const { settings, groupChanges } = this.#parts;
    const paid = this.owed.paying('tags', tags);
    const outcomes = await this.#attemptEach(tags, async (tag) => {
      if (settings.versioned) await groupChanges.noteTag(tag);
      return this.#parts.tags.invalidate(tag);
    });
    await this.#conclude('tags', tags, outcomes, paid, (failed) => this.owed.addTags(failed));
  }

  async everything(): Promise<void> {
    const { settings, gateway, entries, groupChanges, announcer } = this.#parts;
    const scan = settings.store.scan?.bind(settings.store);
    if (!scan) {
      const advice = 'Give every entry one tag, and call invalidateTags with it.';
      throw new UnsupportedError(
        `clear() needs a scan, which the ${settings.store.label} store lacks. ${advice}`,
      );
    }
    const paid = this.owed.paying('everything');
    const drop = (name: string): Promise<Seen> =>
      entries.update(name, UNSEEN, (entry, now) => invalidate(entry, now, UNVERSIONED, settings));
    try {
      await groupChanges.noteClear();
      let cursor: string | undefined;
      do {
        const page: ScanPage = await gateway.call(entries.space, () => scan(entries.space, cursor));
        for (const outcome of await this.#attemptEach(page.names, drop))
          if (!hasLanded(outcome)) throw outcome;
        cursor = page.cursor;
      } while (cursor !== undefined);
      await announcer.announce({ everything: true });
      paid?.();
    } catch (error) {
      this.owed.addEverything();
      throw error;
    }
  }

  /** Lets the changes under way end, then pays for those that failed. */
  async close(): Promise<void> {
    const { gateway, life } = this.#parts;
    // A usual invalidation counts as under way only once its first reply asks for more.
    await gateway.drain();
    await life.untilChangesEnd(gateway.runtime);
    await this.owed.close();
  }

  /** Where the store takes few names at a time, other calls get a turn in between. */
  async #attemptEach(names: readonly string[], attempt: (name: string) => Promise<Seen>): Promise<Outcome[]> {
    const size = this.#parts.gateway.maxWritesInFlight;
    const outcomes: Outcome[] = [];
    for (let from = 0; from < names.length; from += size) {
      for (const result of await Promise.allSettled(names.slice(from, from + size).map(attempt)))
        outcomes.push(result.status === 'fulfilled' ? result.value : result.reason);
    }
    return outcomes;
  }

  /**
   * Announces what landed, and owes only the rest. A retry of everything would keep the keys of healthy shards
   * out of the cache, and might never get to the end of a long list.
   */
  async #conclude(
    kind: 'keys' | 'tags',
    names: readonly string[],
    outcomes: readonly Outcome[],
    paid: (() => void) | undefined,
    owe: (names: readonly string[]) => void,
  ): Promise<void> {
    const firstFailed = outcomes.findIndex((outcome) => !hasLanded(outcome));
    const landed = firstFailed < 0 ? names : names.filter((_, index) => hasLanded(outcomes[index]));
    // These become new debts, which `paid` leaves alone.
    if (firstFailed >= 0) owe(names.filter((_, index) => !hasLanded(outcomes[index])));
    try {
      if (mayBeWatched(outcomes.filter(hasLanded))) await this.#parts.announcer.announce({ [kind]: landed });
    } catch (error) {
      owe(landed);
      throw aboutKey(error, landed[0]);
    }
    paid?.();
    if (firstFailed >= 0) throw aboutKey(outcomes[firstFailed], names[firstFailed]);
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

/** False only if the store saw, as it made each change, that no memory tier exists. */
export function mayBeWatched(results: readonly Seen[]): boolean {
  return results.some((seen) => !(seen.wrote && seen.unwatched));
}
