import { ArgumentError, aboutKey, MismatchError, OptionError } from '../../errors.ts';
import type { Draft, Seen } from '../../store/contract.ts';
import { type CallOptions, MAX_TAGS } from '../call-options.ts';
import { judgeSet, set, tagsAfterSet } from '../entry/change-rules.ts';
import { type Entry, NO_TAGS, type Value, type Version } from '../entry/entry.ts';
import { BLANK_DATA } from '../entry/format.ts';
import { lifetimeOf, storable, versionOf } from '../filling.ts';
import type { Parts } from '../parts.ts';
import type { Invalidator } from './invalidator.ts';
import { mayBeWatched } from './landing.ts';

/** A record that is replaced this often under a set is only invalidated. */
const MAX_LOOKS = 4;

interface Attempt {
  readonly seen: Seen;
  /** False if nothing was written, because `seen` may be a record that was made anew. */
  readonly decided: boolean;
  readonly stored: Value | undefined;
}

/** Stores a value that the caller has just committed, unless something newer may be known. */
export class WriteThrough {
  readonly #parts: Parts;
  readonly #invalidator: Invalidator;
  /** Gives an absent key a stamp, so that a `clear` between the look and the swap makes the swap fail. */
  readonly #placeholder: Draft;

  constructor(parts: Parts, invalidator: Invalidator) {
    this.#parts = parts;
    this.#invalidator = invalidator;
    this.#placeholder = { data: BLANK_DATA, ttlMs: 4 * parts.settings.storeTimeoutMs };
  }

  async set(key: string, value: unknown, options: CallOptions): Promise<boolean> {
    const { settings, codec } = this.#parts;
    if (!settings.versioned) {
      throw new OptionError(
        'versionOf',
        'is required by set(): without versions, an older set could land last.',
      );
    }
    const version = versionOf(value, settings);
    if (version === undefined) {
      throw new ArgumentError(`set() needs a value with a version; got ${value}. Use invalidate().`, { key });
    }
    const payload = codec.encode(value, key);
    const freshMs = lifetimeOf(value, options.ttlMs, settings);
    const change = { version, unversioned: false };
    const { owed } = this.#invalidator;
    try {
      const tags = options.tags.length > 0 ? (await this.#parts.tags.pin(options.tags)).versions : NO_TAGS;
      const toStore = owed.covers(key) ? undefined : storable(key, payload, freshMs, tags, this.#parts);
      const stored = toStore && (await this.#store(key, toStore, version));
      if (stored === undefined) await this.#invalidator.keys([key], change);
      return stored ?? false;
    } catch (error) {
      owed.addKeys([key], change);
      throw aboutKey(error, key);
    }
  }

  /** `undefined` if the record vanished meanwhile: what removed it may have been newer than this value. */
  async #store(key: string, value: Value, version: Version): Promise<boolean | undefined> {
    const { gateway, entries, announcer, tags } = this.#parts;
    let seen = await gateway.read(entries.nameOf(key), this.#placeholder);
    for (let look = 0; look < MAX_LOOKS && seen.data !== undefined; look++) {
      const attempt = await this.#attempt(key, seen, value, version);
      seen = attempt.seen;
      if (!attempt.decided) continue;
      const { stored } = attempt;
      if (mayBeWatched([seen])) await announcer.announce({ keys: [key] });
      return stored !== undefined && tags.keepAlive(stored.tags, stored.freshMs + stored.graceMs);
    }
    return undefined;
  }

  /** Looks for a recent change of the key's groups, then writes over `first` or a record known to follow from it. */
  async #attempt(key: string, first: Seen, given: Value, version: Version): Promise<Attempt> {
    const { settings, entries, groupChanges, codec } = this.#parts;
    const rowless = [null, undefined].map((nothing) => codec.encode(nothing, key));
    const before = entries.decode(first, key);
    // The tags that it inherits count too: they may have been made anew after a newer change.
    const value = await this.#withTagsOf(before, given);
    const checked = new Map(value.tags);
    const outgrown = value !== given && !storable(key, value.payload, value.freshMs, value.tags, this.#parts);
    const groupChanged = first.inherited || (await groupChanges.anyFor([...checked.keys()]));
    let stored: Value | undefined;
    let decided = false;
    const seen = await entries.update(entries.nameOf(key), first, (entry, now, { data, stamp }) => {
      // Only a floor shows that the record has been there all along, where a clear would have marked it.
      decided = data !== undefined && (stamp === first.stamp || now < (before.floor?.until ?? 0));
      if (!decided) return undefined;
      const tags = tagsAfterSet(entry, value);
      const doubted =
        outgrown ||
        groupChanged ||
        before.unversioned !== undefined ||
        tags.length > MAX_TAGS ||
        tags.some(([tag, id]) => checked.get(tag) !== id);
      // Only null and undefined are cached without a floor, by a process that has `versionOf`.
      const foreign =
        entry.value !== undefined && !entry.floor && !entry.stale && !rowless.includes(entry.value.payload);
      if (foreign)
        settings.reporter.report(new MismatchError('versionOf', 'set() only invalidated the key.'));
      const next = set(entry, now, value, version, doubted || foreign, settings);
      stored = judgeSet(entry, version, doubted || foreign) === 'store' ? next?.value : undefined;
      return next;
    });
    return { seen, decided, stored };
  }

  /** Adds the entry's tags at their present versions: its own may have been invalidated long ago. */
  async #withTagsOf(entry: Entry, value: Value): Promise<Value> {
    const inherited = tagsAfterSet(entry, value).slice(value.tags.length);
    if (inherited.length === 0) return value;
    const { versions } = await this.#parts.tags.pin(inherited.map(([tag]) => tag));
    return { ...value, tags: [...value.tags, ...versions] };
  }
}
