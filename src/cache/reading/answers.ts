import { wholeMs } from '../../common/runtime.ts';
import { freezeDeeply } from '../../memory-tier/freeze.ts';
import { freshUntil, type Value } from '../entry/entry.ts';
import type { Loaded } from '../loading/load.ts';
import type { Parts } from '../parts.ts';
import type { Source } from '../types.ts';
import type { Read } from './read.ts';

/** In place of an answer: the stored value could not be decoded, which has been reported. */
export const UNDECODABLE: unique symbol = Symbol('undecodable');

/** Makes what a caller gets: its own copy of the value, counted once under its source. */
export class Answers {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** `now` is the store's time for the request that left at `askedAt` on the monotonic clock. */
  fromStore(read: Read, stored: Value, source: Source, now: number, askedAt: number): unknown {
    const { codec, tier, settings } = this.#parts;
    const isFresh = source === 'hit' || source === 'shared';
    const until = isFresh ? askedAt + (freshUntil(stored) - now) : 0;
    let value: unknown;
    try {
      value =
        tier && isFresh
          ? tier.admit(read.key, read.ticket, stored, until, codec)
          : this.#decode(stored.payload, read);
    } catch (error) {
      settings.reporter.report(error);
      return UNDECODABLE;
    }
    if (source !== 'hit') this.#parts.counters.loadsSaved++;
    return this.#answer(read, value, source, until);
  }

  fromLoad(read: Read, loaded: Loaded, source: Source): unknown {
    read.forgetLoad();
    if (loaded.doubtful) for (const outer of read.parent?.loads ?? []) outer.doubtful = true;
    return this.#answer(read, this.#decode(loaded.payload, read), source, loaded.until);
  }

  #decode(payload: string, { key }: Read): unknown {
    const { codec, settings } = this.#parts;
    const value = codec.decode(payload, key);
    return settings.memory ? freezeDeeply(value) : value;
  }

  #answer(read: Read, value: unknown, source: Source, until: number): unknown {
    const { counters, settings } = this.#parts;
    if (!read.options.signal?.aborted) counters.sources[source]++;
    if (!read.detailed) return value;
    return { value, source, ttlMs: until === 0 ? 0 : wholeMs(until - settings.runtime.monotonic()) };
  }
}
