import { checkFunction, checkKey, checkKeys, checkOptionNames, describe } from '../common/checks.ts';
import { keepingAlive } from '../common/keep-alive.ts';
import { observeChange, observeReads } from '../diagnostics/cache.ts';
import { readChannel } from '../diagnostics/channels.ts';
import type { ChangeOperation } from '../diagnostics/events.ts';
import { ArgumentError, ClosedError, OptionError } from '../errors.ts';
import { type CallOptions, callOptions, checkEntryTags, checkTags, checkVersion } from './call-options.ts';
import { Invalidator } from './changing/invalidator.ts';
import { WriteLeases } from './changing/write-leases.ts';
import { WriteThrough } from './changing/write-through.ts';
import { cancelRelease, releaseWhenDropped } from './dropped.ts';
import { type Change, UNVERSIONED } from './entry/change-rules.ts';
import { inspectEntry } from './inspect.ts';
import { assembleParts, type Parts } from './parts.ts';
import { Reader } from './reading/reader.ts';
import { cacheSettings } from './settings.ts';
import type {
  BatchLoader,
  CacheStats,
  GetManyOptions,
  GetOptions,
  Inspection,
  InvalidateOptions,
  LeaseCacheOptions,
  Loader,
  ReadResult,
  SetOptions,
  WriteContext,
  WriteOptions,
} from './types.ts';

const valueIn = <T>({ value }: ReadResult<T>): T => value;

/**
 * A read-through cache that cannot be left holding old data. Once an invalidation has returned, no load that
 * started before it can cache a value, and no read that starts after it gets the older one.
 */
export class LeaseCache {
  readonly #parts: Parts;
  readonly #invalidator: Invalidator;
  readonly #reader: Reader;
  readonly #writeLeases: WriteLeases;
  readonly #writeThrough: WriteThrough;
  #closing: Promise<void> | undefined;

  /** Does no I/O. Throws an `OptionError` that names a bad or unknown option. */
  constructor(options: LeaseCacheOptions) {
    this.#parts = assembleParts(cacheSettings(options));
    this.#invalidator = new Invalidator(this.#parts);
    this.#reader = new Reader(this.#parts, this.#invalidator.owed);
    this.#writeLeases = new WriteLeases(this.#parts, this.#invalidator.owed);
    this.#writeThrough = new WriteThrough(this.#parts, this.#invalidator);
    releaseWhenDropped(this, this.#parts);
  }

  /** Empty for an in-process cache that was given none. */
  get prefix(): string {
    return this.#parts.settings.prefix;
  }

  /** False if its records are in this process, where no other process can invalidate them. */
  get isShared(): boolean {
    return !this.#parts.settings.store.local;
  }

  /**
   * The key's value, as a copy of the caller's own. On a miss, one caller across all processes runs `load`
   * and the others wait for it, at most `waitMs`. A failing store does not fail the read. An error of `load`
   * passes through untouched, to the callers in this process who shared that load.
   */
  get<T>(key: string, load: Loader<T>, options?: GetOptions<T>): Promise<T> {
    if (readChannel.hasSubscribers) return this.#observedRead('get', key, load, options).then(valueIn);
    return this.#read(key, load, options, false) as Promise<T>;
  }

  /** As `get`, with where the value came from and how long a cache in front may keep it. */
  read<T>(key: string, load: Loader<T>, options?: GetOptions<T>): Promise<ReadResult<T>> {
    if (readChannel.hasSubscribers) return this.#observedRead('read', key, load, options);
    return this.#read(key, load, options, true) as Promise<ReadResult<T>>;
  }

  /**
   * As `get` for each key, in the order of `keys`. `loadMissing` gets only the keys that this call must load.
   * It is called again for keys whose load in another call came to nothing, and for each further 2,000 keys
   * (200 on DynamoDB).
   */
  getMany<T>(
    keys: readonly string[],
    loadMissing: BatchLoader<T>,
    options?: GetManyOptions<T>,
  ): Promise<(T | undefined)[]> {
    if (readChannel.hasSubscribers) return this.#observedReadMany(keys, loadMissing, options);
    return this.#readMany(keys, loadMissing, options, false) as Promise<(T | undefined)[]>;
  }

  /** What the store holds for the key. Never loads or leases; rejects if the store fails. */
  async inspect(key: string): Promise<Inspection> {
    this.#checkOpen();
    checkKey(key);
    return inspectEntry(key, this.#parts);
  }

  /**
   * Drops the values and load leases of the keys, in the store and in every memory tier. Call it after the
   * commit. If it rejects with a `StoreError`, it is retried in the background, and this instance does not
   * serve the keys from the cache meanwhile.
   */
  invalidate(keys: string | readonly string[], options?: InvalidateOptions): Promise<void> {
    try {
      this.#checkOpen();
      const list = checkKeys(keys);
      const change = options === undefined ? UNVERSIONED : this.#changeIn(options);
      return observeChange('invalidate', this.prefix, list, () => this.#invalidator.keys(list, change));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** As `invalidate` for every entry that has one of the tags, at a cost that does not depend on their number. */
  async invalidateTags(tags: string | readonly string[]): Promise<void> {
    this.#checkOpen();
    const list = checkTags(tags);
    await this.#change('invalidateTags', list, () => this.#invalidator.tags(list));
  }

  /** As `invalidate` for every key of the prefix. Not atomic. Rejects on a store that cannot scan. */
  async clear(): Promise<void> {
    this.#checkOpen();
    await this.#change('clear', [], () => this.#invalidator.everything());
  }

  /**
   * Runs `change` while nothing can be cached for the keys, then invalidates them. No read sees old data after
   * the commit, even if this process dies. Once `change` has succeeded, this resolves with its result.
   */
  async write<T>(
    keys: string | readonly string[],
    change: (context: WriteContext) => T | PromiseLike<T>,
    options: WriteOptions = {},
  ): Promise<T> {
    this.#checkOpen();
    checkFunction('change', change);
    checkOptionNames(options, ['ifUnavailable']);
    const { ifUnavailable = 'reject' } = options;
    if (ifUnavailable !== 'reject' && ifUnavailable !== 'proceed') {
      throw new OptionError(
        'ifUnavailable',
        `must be 'reject' or 'proceed'; got ${describe(ifUnavailable)}.`,
      );
    }
    const list = checkKeys(keys);
    return this.#change('write', list, () =>
      this.#writeLeases.write(list, change, ifUnavailable === 'proceed'),
    );
  }

  /**
   * Caches a value that you have just committed; needs `versionOf`. Resolves with `false` if a higher version
   * is known, or might exist. Either way, no older value is served afterwards. Fails as `invalidate` does.
   */
  async set<T>(key: string, value: T, options?: SetOptions<T>): Promise<boolean> {
    this.#checkOpen();
    checkKey(key);
    const checked = callOptions(options, ['ttlMs', 'tags']);
    return this.#change('set', [key], () => this.#writeThrough.set(key, value, checked));
  }

  /** Counts since this instance was made. */
  stats(): CacheStats {
    const { counters, settings } = this.#parts;
    return { ...counters, sources: { ...counters.sources }, errors: settings.reporter.count };
  }

  /**
   * Frees this instance's load leases and read lease, and closes what it opened; your client stays open.
   * Waits for queued store calls, and up to 10 s more for changes under way. Reads
   * still finish, without caching; later calls reject. Never rejects.
   */
  close(): Promise<void> {
    cancelRelease(this.#parts);
    this.#closing ??= keepingAlive(this.#parts.settings.runtime, this.#shutDown());
    return this.#closing;
  }

  #read(
    key: string,
    load: Loader<unknown>,
    given: GetOptions<never> | undefined,
    detailed: boolean,
  ): Promise<unknown> {
    try {
      this.#checkReadable();
      checkKey(key);
      checkFunction('loader', load);
      const options = callOptions(given);
      options.signal?.throwIfAborted();
      return this.#reader.readOne(key, load, options, detailed);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #readMany<T>(
    keys: readonly string[],
    loadMissing: BatchLoader<T>,
    options: GetManyOptions<T> | undefined,
    detailed: boolean,
  ): Promise<unknown[]> {
    try {
      this.#checkReadable();
      if (!Array.isArray(keys))
        throw new ArgumentError(`getMany takes an array of keys; got ${describe(keys)}.`);
      for (const key of keys) checkKey(key);
      checkFunction('loader', loadMissing);
      const tagsOf = typeof options?.tags === 'function' ? options.tags : undefined;
      const shared = callOptions((tagsOf ? { ...options, tags: undefined } : options) as GetOptions<never>);
      const optionsOf = (key: string): CallOptions =>
        tagsOf ? { ...shared, tags: checkEntryTags(tagsOf(key)) } : shared;
      shared.signal?.throwIfAborted();
      return this.#reader.readMany(keys, loadMissing, optionsOf, shared.signal, detailed);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  // These are methods of their own, so that a read which nobody observes makes no closure.
  #observedRead<T>(
    operation: 'get' | 'read',
    key: string,
    load: Loader<T>,
    options: GetOptions<T> | undefined,
  ): Promise<ReadResult<T>> {
    const run = (): Promise<ReadResult<T>> => this.#read(key, load, options, true) as Promise<ReadResult<T>>;
    return observeReads(operation, this.#parts.settings.prefix, [key], options?.signal, run);
  }

  async #observedReadMany<T>(
    keys: readonly string[],
    loadMissing: BatchLoader<T>,
    options: GetManyOptions<T> | undefined,
  ): Promise<T[]> {
    const run = (): Promise<ReadResult<T>[]> =>
      this.#readMany(keys, loadMissing, options, true) as Promise<ReadResult<T>[]>;
    return (await observeReads('getMany', this.#parts.settings.prefix, keys, options?.signal, run)).map(
      valueIn,
    );
  }

  #change<T>(operation: ChangeOperation, names: readonly string[], run: () => Promise<T>): Promise<T> {
    return observeChange(operation, this.prefix, names, () => this.#parts.life.during(run));
  }

  #changeIn(options: InvalidateOptions): Change {
    checkOptionNames(options, ['version']);
    if (options.version === undefined) return UNVERSIONED;
    if (!this.#parts.settings.versioned)
      throw new OptionError('version', 'needs versionOf among the options of the cache.');
    return { version: checkVersion('version', options.version), unversioned: false };
  }

  #checkOpen(): void {
    if (this.#parts.life.closed) throw new ClosedError('LeaseCache');
  }

  /** What a loader reads is part of a read under way, which may finish after `close`. */
  #checkReadable(): void {
    if (this.#parts.life.closed && !this.#reader.isInsideOwnLoader()) throw new ClosedError('LeaseCache');
  }

  async #shutDown(): Promise<void> {
    const { gateway, wakeups, tier, announcer, settings, life } = this.#parts;
    life.closed = true;
    await Promise.all([this.#reader.close(), this.#invalidator.close(), tier?.close(), wakeups.close()]);
    // Requests that were on their way may bring leases, which their readers then give back.
    for (let round = 0; round < 2; round++) {
      await gateway.drain();
      await new Promise<void>((resolve) => settings.runtime.endOfTick(resolve));
    }
    await wakeups.drain();
    gateway.close();
    await announcer.close();
  }
}
