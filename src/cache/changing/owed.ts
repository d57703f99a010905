import type { Timer } from '../../common/runtime.ts';
import { aboutKey, StoreError } from '../../errors.ts';
import { EVERYTHING, type Notice } from '../../memory-tier/messages.ts';
import { type Change, mergeChanges } from '../entry/change-rules.ts';
import type { Parts } from '../parts.ts';

/** Beyond this many keys and tags, the debt becomes one `clear`. */
const MAX_OWED = 10_000;
const FIRST_RETRY_MS = 50;
/** Short, since what is owed is not served until a retry has landed. */
const SLOWEST_RETRY_MS = 250;

/** The invalidations themselves, which pay what they cover by calling `paying`. */
export interface Payer {
  keys(keys: readonly string[]): Promise<void>;
  tags(tags: readonly string[]): Promise<void>;
  everything(): Promise<void>;
}

/** Invalidations that failed. They are retried, and what they cover is not served meanwhile. */
export class Owed {
  readonly #parts: Parts;
  readonly #payer: Payer;
  // A debt that is incurred again gets a new object, so an attempt that began earlier cannot settle it.
  readonly #keys = new Map<string, Change>();
  readonly #tags = new Map<string, object>();
  #everything: object | undefined;
  /** The store has a change, and the memory tiers have not been told. They will be told to drop everything. */
  #announcement: object | undefined;
  /** Where the store cannot be cleared: when the values that overflowed the queue will have expired. */
  #distrustUntil = 0;
  #any = false;
  #retry: Timer | undefined;
  #retryMs = FIRST_RETRY_MS;

  constructor(parts: Parts, payer: Payer) {
    this.#parts = parts;
    this.#payer = payer;
  }

  /** An entry's tags are not known before it is read, so an owed tag covers every key. */
  covers(key: string): boolean {
    if (!this.#any) return false;
    return (
      this.#keys.has(key) || this.#tags.size > 0 || this.#everything !== undefined || this.#isDistrusting()
    );
  }

  changeOf(key: string): Change | undefined {
    return this.#any ? this.#keys.get(key) : undefined;
  }

  addKeys(keys: readonly string[], change: Change): void {
    for (const key of keys) {
      const earlier = this.#keys.get(key);
      if (earlier || this.#hasRoom()) this.#keys.set(key, mergeChanges(change, earlier ?? change));
    }
    this.#retryLater();
  }

  addTags(tags: readonly string[]): void {
    for (const tag of tags) if (this.#tags.has(tag) || this.#hasRoom()) this.#tags.set(tag, {});
    this.#retryLater();
  }

  addEverything(): void {
    this.#everything = {};
    this.#retryLater();
  }

  /** Tells the memory tiers of a change that has landed, and owes that if it fails. An error names `key`. */
  async announce(notice: Notice, key?: string): Promise<void> {
    const before = this.#announcement;
    this.#parts.life.beginChange();
    try {
      await this.#parts.announcer.announce(notice);
      if (notice.everything && this.#announcement === before) this.#announcement = undefined;
    } catch (error) {
      this.#announcement = {};
      this.#retryLater();
      throw key === undefined ? error : aboutKey(error, key);
    } finally {
      this.#parts.life.endChange();
    }
  }

  /** Call it as an invalidation begins, and call the result once all that failed in it is owed anew. */
  paying(kind: 'keys' | 'tags' | 'everything', names: readonly string[] = []): (() => void) | undefined {
    if (!this.#any) return undefined;
    const debts = kind === 'keys' ? this.#keys : this.#tags;
    const before = names.map((name) => debts.get(name));
    const everything = this.#everything;
    return () => {
      for (const [index, name] of names.entries()) if (debts.get(name) === before[index]) debts.delete(name);
      if (kind === 'everything' && this.#everything === everything) this.#everything = undefined;
    };
  }

  /** One last attempt, which is sent even if the store is taken to be down. */
  async close(): Promise<void> {
    this.#retry?.cancel();
    if (!this.#any) return;
    this.#parts.gateway.forgetOutage();
    await this.#pay();
  }

  #isDistrusting(): boolean {
    return this.#distrustUntil > 0 && this.#parts.settings.runtime.monotonic() < this.#distrustUntil;
  }

  #hasRoom(): boolean {
    if (this.#keys.size + this.#tags.size < MAX_OWED) return true;
    const { store, runtime, reporter, ttlMs, jitterMs = 0, graceMs, maxLoadMs } = this.#parts.settings;
    if (!this.#everything && !this.#isDistrusting()) {
      const outcome = store.scan
        ? 'The whole prefix will be cleared once the store is back.'
        : 'The rest are dropped; this process bypasses the cache for one lifetime, but others cannot know.';
      reporter.report(
        new StoreError('STORE_UNAVAILABLE', `Over ${MAX_OWED} invalidations have failed. ${outcome}`),
      );
    }
    if (store.scan) this.#everything = {};
    else this.#distrustUntil = runtime.monotonic() + maxLoadMs + ttlMs + jitterMs + graceMs;
    return false;
  }

  #retryLater(): void {
    const { settings, gateway, life } = this.#parts;
    const owesAll = this.#everything !== undefined || this.#announcement !== undefined;
    this.#any = this.#keys.size + this.#tags.size > 0 || owesAll || this.#isDistrusting();
    if (!this.#any) this.#retryMs = FIRST_RETRY_MS;
    if (!this.#any || this.#retry || life.closed) return;
    this.#retry = settings.runtime.inBackground(this.#retryMs, async () => {
      // While the breaker is open a look costs nothing, so the retry comes right after the recovery.
      this.#retryMs = gateway.isDown ? FIRST_RETRY_MS : Math.min(this.#retryMs * 2, SLOWEST_RETRY_MS);
      if (!gateway.isDown) await this.#pay();
      this.#retry = undefined;
      this.#retryLater();
    });
  }

  async #pay(): Promise<void> {
    const { gateway, entries } = this.#parts;
    const keys = [...this.#keys.keys()].filter((key) => !gateway.isDownFor(entries.nameOf(key)));
    const attempts = await Promise.allSettled([
      keys.length > 0 && this.#payer.keys(keys),
      this.#tags.size > 0 && this.#payer.tags([...this.#tags.keys()]),
      this.#everything && this.#payer.everything(),
      this.#announcement && this.announce(EVERYTHING),
    ]);
    for (const attempt of attempts) {
      if (attempt.status === 'rejected') this.#parts.settings.reporter.report(attempt.reason);
    }
  }
}
