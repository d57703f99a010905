import { ArgumentError, aboutKey, MismatchError, OptionError } from '../../errors.ts';
import type { Draft } from '../../store/contract.ts';
import { type CallOptions, MAX_TAGS } from '../call-options.ts';
import { judgeSet, set, tagsAfterSet } from '../entry/change-rules.ts';
import { NO_TAGS, type Value } from '../entry/entry.ts';
import { BLANK_DATA } from '../entry/format.ts';
import { lifetimeOf, storable, versionOf } from '../filling.ts';
import type { Parts } from '../parts.ts';
import type { Invalidator } from './invalidator.ts';
import { mayBeWatched } from './landing.ts';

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
  async #store(key: string, value: Value, version: number | bigint): Promise<boolean | undefined> {
    const { settings, gateway, entries, groupChanges, announcer, codec } = this.#parts;
    const rowless = [null, undefined].map((nothing) => codec.encode(nothing, key));
    const name = entries.nameOf(key);
    const first = await gateway.read(name, this.#placeholder);
    // The tags that it inherits count too: they may have been made anew after a newer change.
    const checked = new Map(tagsAfterSet(entries.decode(first, key), value));
    const groupChanged = first.inherited || (await groupChanges.anyFor([...checked.keys()]));
    let stored: Value | undefined;
    let vanished = false;
    const seen = await entries.update(name, first, (entry, now, { data }) => {
      vanished = data === undefined;
      const tags = tagsAfterSet(entry, value);
      const doubted =
        groupChanged || tags.length > MAX_TAGS || tags.some(([tag, id]) => checked.get(tag) !== id);
      // Only null and undefined are cached without a floor, by a process that has `versionOf`.
      const foreign =
        entry.value !== undefined && !entry.floor && !entry.stale && !rowless.includes(entry.value.payload);
      if (foreign)
        settings.reporter.report(new MismatchError('versionOf', 'set() only invalidated the key.'));
      const next = vanished ? undefined : set(entry, now, value, version, doubted || foreign, settings);
      stored = judgeSet(entry, version, doubted || foreign) === 'store' ? next?.value : undefined;
      return next;
    });
    if (vanished) return undefined;
    if (mayBeWatched([seen])) await announcer.announce({ keys: [key] });
    return stored !== undefined && this.#parts.tags.keepAlive(stored.tags, stored.freshMs + stored.graceMs);
  }
}
