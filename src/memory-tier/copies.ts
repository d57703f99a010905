import { LRUCache } from 'lru-cache';
import type { Notice } from './messages.ts';

/** One value in memory. */
export interface Copy {
  /** The value for one reader. */
  readonly take: () => unknown;
  /** Resolved with the value, if all readers can share it. */
  readonly promise: Promise<unknown> | undefined;
  /** When the store's value expires, on the monotonic clock. */
  readonly until: number;
  /** The same on the wall clock, counted from the tier's creation. */
  readonly untilWall: number;
  readonly tags: readonly string[];
  readonly bytes: number;
}

export interface CopyLimits {
  readonly maxEntries: number;
  readonly maxBytes: number;
}

/** Past this many, the recent invalidations are forgotten, and every read under way counts as spoiled. */
const MAX_RECENT = 8192;

/** The copies of one cache. It refuses a value that an invalidation overtook on its way from the store. */
export class Copies {
  /** Counts invalidations. A read notes it before it asks the store. */
  ticket = 0;
  readonly #maxEntries: number;
  readonly #byKey: LRUCache<string, Copy>;
  readonly #keysByTag = new Map<string, Set<string>>();
  readonly #recentKeys = new Map<string, number>();
  readonly #recentTags = new Map<string, number>();
  #oldestGoodTicket = 0;

  constructor({ maxEntries, maxBytes }: CopyLimits) {
    this.#maxEntries = maxEntries;
    this.#byKey = new LRUCache({
      maxSize: maxBytes,
      sizeCalculation: (copy) => copy.bytes,
      dispose: (copy, key) => this.#unindex(key, copy),
    });
  }

  get(key: string): Copy | undefined {
    return this.#byKey.get(key);
  }

  delete(key: string): void {
    this.#byKey.delete(key);
  }

  /** Whether the key or one of the tags has been invalidated since `ticket` was noted. */
  isSpoiled(key: string, tags: readonly string[], ticket: number): boolean {
    if (ticket === this.ticket) return false;
    if (ticket < this.#oldestGoodTicket || (this.#recentKeys.get(key) ?? 0) > ticket) return true;
    return tags.some((tag) => (this.#recentTags.get(tag) ?? 0) > ticket);
  }

  put(key: string, copy: Copy): void {
    this.#byKey.set(key, copy);
    if (!this.#byKey.has(key)) return;
    for (const tag of copy.tags)
      this.#keysByTag.set(tag, (this.#keysByTag.get(tag) ?? new Set<string>()).add(key));
    if (this.#byKey.size > this.#maxEntries) this.#byKey.pop();
  }

  drop({ keys = [], tags = [], everything }: Notice): void {
    this.ticket++;
    for (const key of keys) {
      this.#byKey.delete(key);
      this.#recentKeys.set(key, this.ticket);
    }
    for (const tag of tags) {
      for (const key of this.#keysByTag.get(tag) ?? []) this.#byKey.delete(key);
      this.#recentTags.set(tag, this.ticket);
    }
    if (everything) this.#byKey.clear();
    if (everything || this.#recentKeys.size + this.#recentTags.size > MAX_RECENT) {
      this.#oldestGoodTicket = this.ticket;
      this.#recentKeys.clear();
      this.#recentTags.clear();
    }
  }

  #unindex(key: string, copy: Copy): void {
    for (const tag of copy.tags) {
      const keys = this.#keysByTag.get(tag);
      if (keys?.delete(key) && keys.size === 0) this.#keysByTag.delete(tag);
    }
  }
}
