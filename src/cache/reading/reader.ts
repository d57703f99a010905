import { abortable, onAbort } from '../../common/abort.ts';
import { Pace } from '../../common/pace.ts';
import { isThenable } from '../../common/thenable.ts';
import { StoreError } from '../../errors.ts';
import type { Copy } from '../../memory-tier/copies.ts';
import type { Batch, Reply } from '../../store/batch.ts';
import type { Draft } from '../../store/contract.ts';
import type { CallOptions } from '../call-options.ts';
import type { Owed } from '../changing/owed.ts';
import { EMPTY } from '../entry/entry.ts';
import { encodeEntry } from '../entry/format.ts';
import { grantLease } from '../entry/lease-rules.ts';
import { nextStep } from '../entry/read-rules.ts';
import { refuseOwnKey } from '../loading/cycles.ts';
import { BatchFetcher, type Fetcher, SingleFetcher } from '../loading/fetchers.ts';
import { LeasedLoads } from '../loading/leased-loads.ts';
import { LoadLimit } from '../loading/load-limit.ts';
import { type CallOwner, LoaderCall } from '../loading/loader-call.ts';
import { UnleasedLoads } from '../loading/unleased-loads.ts';
import type { Parts } from '../parts.ts';
import type { BatchLoader, Loader } from '../types.ts';
import { Answers, UNDECODABLE } from './answers.ts';
import { loadUnderLease, loadWithoutLease, Pursuit, type Reading } from './pursuit.ts';
import { Read } from './read.ts';

/** A longer `getMany` goes slice by slice, or its first leases would run out while it takes the last. */
const KEYS_PER_SLICE = 2000;

type OptionsOf = (key: string, index: number) => CallOptions;

/** Begins reads, and answers those that the memory tier or the store's first reply settles. */
export class Reader {
  readonly #reading: Reading;
  readonly #owed: Owed;
  readonly #owner: CallOwner;
  readonly #keysPerSlice: number;
  readonly #sharesPrefix = (owner: CallOwner): boolean => owner.prefix === this.#owner.prefix;

  constructor(parts: Parts, owed: Owed) {
    const { settings, counters } = parts;
    const { maxConcurrentLoads, waitMs, maxLoadMs, runtime } = settings;
    this.#reading = {
      ...parts,
      answers: new Answers(parts),
      leased: new LeasedLoads(parts),
      unleased: new UnleasedLoads(parts),
      leaseDraft: encodeEntry(grantLease(EMPTY, settings), 0) as Draft,
    };
    this.#owed = owed;
    this.#keysPerSlice = Math.min(KEYS_PER_SLICE, parts.gateway.maxWritesInFlight);
    const limit = maxConcurrentLoads
      ? new LoadLimit(maxConcurrentLoads, Math.max(waitMs, maxLoadMs), runtime)
      : undefined;
    this.#owner = { limit, counters, prefix: settings.prefix };
  }

  readOne(key: string, loader: Loader<unknown>, options: CallOptions, detailed: boolean): Promise<unknown> {
    const { tier } = this.#reading;
    const copy = tier && this.#fromMemory(key, options);
    if (copy) {
      if (!detailed) return copy.promise ?? Promise.resolve(copy.take());
      return Promise.resolve({ value: copy.take(), source: 'memory', ttlMs: tier.timeLeft(copy) });
    }
    const read = this.#begin(key, new SingleFetcher(this.#owner, loader), options, detailed);
    const preparing = this.#prepare(read);
    const answer = preparing ? preparing.then(() => this.#ask(read)) : this.#ask(read);
    return options.signal ? untilAborted(answer, [read], options.signal) : answer;
  }

  /** The values of `keys`, in their order. If `detailed`, each comes as `{ value, source }`. */
  readMany(
    keys: readonly string[],
    loader: BatchLoader<unknown>,
    optionsOf: OptionsOf,
    signal: AbortSignal | undefined,
    detailed: boolean,
  ): Promise<unknown[]> {
    if (keys.length > this.#keysPerSlice)
      return this.#readSlices([...keys], loader, optionsOf, signal, detailed);
    const { tier, settings } = this.#reading;
    const fetcher = new BatchFetcher(this.#owner, loader, settings.runtime);
    const values: unknown[] = new Array(keys.length).fill(undefined);
    const reads: Read[] = [];
    const places: number[] = [];
    keys.forEach((key, index) => {
      const options = optionsOf(key, index);
      const copy = tier && this.#fromMemory(key, options);
      if (copy) {
        values[index] = detailed ? { value: copy.take(), source: 'memory' } : copy.take();
        return;
      }
      reads.push(this.#begin(key, fetcher, options, detailed));
      places.push(index);
    });
    if (reads.length === 0) return Promise.resolve(values);
    const put = (index: number, value: unknown): void => {
      values[places[index] as number] = value;
    };
    const preparing = this.#prepare(reads[0] as Read);
    const done = preparing
      ? preparing.then(() => this.#askAll(reads, fetcher, put))
      : this.#askAll(reads, fetcher, put);
    const answer = done.then(() => values);
    return signal ? untilAborted(answer, reads, signal) : answer;
  }

  isInsideOwnLoader(): boolean {
    return LoaderCall.around((owner) => owner === this.#owner) !== undefined;
  }

  close(): Promise<void> {
    return this.#reading.leased.close();
  }

  async #readSlices(
    keys: readonly string[],
    loader: BatchLoader<unknown>,
    optionsOf: OptionsOf,
    signal: AbortSignal | undefined,
    detailed: boolean,
  ): Promise<unknown[]> {
    // A bad tag is refused before anything is loaded.
    const options = keys.map(optionsOf);
    const values: unknown[] = [];
    const pace = new Pace(this.#reading.settings.runtime);
    for (let from = 0; from < keys.length; from += this.#keysPerSlice) {
      if (pace.isDue) await pace.makeWay();
      signal?.throwIfAborted();
      const slice = keys.slice(from, from + this.#keysPerSlice);
      const optionsAt: OptionsOf = (_, index) => options[from + index] as CallOptions;
      values.push(...(await this.readMany(slice, loader, optionsAt, signal, detailed)));
    }
    return values;
  }

  #fromMemory(key: string, { tags }: CallOptions): Copy | undefined {
    const copy = this.#owed.covers(key) ? undefined : this.#reading.tier?.get(key, tags);
    // An invalidation reaches the store first, so a load that began after it could cache an old copy anew.
    if (!copy || LoaderCall.around(this.#sharesPrefix)) return undefined;
    this.#reading.counters.sources.memory++;
    return copy;
  }

  #begin(key: string, fetcher: Fetcher, options: CallOptions, detailed: boolean): Read {
    const { entries, unleased } = this.#reading;
    const read = new Read(key, entries.nameOf(key), fetcher, options, detailed);
    read.began = unleased.started;
    read.parent = LoaderCall.current();
    if (read.parent) refuseOwnKey(read.parent, this.#owner, key);
    return read;
  }

  /** What must come before the store is asked, if anything. */
  #prepare({ parent }: Read): Promise<unknown> | undefined {
    const { tier, life, nesting } = this.#reading;
    const starting = tier?.start();
    const call = parent && LoaderCall.around(this.#sharesPrefix);
    const looking = call && !life.closed ? nesting.prepare(call) : undefined;
    return starting && looking ? Promise.all([starting, looking]) : (starting ?? looking);
  }

  #ask(read: Read): Promise<unknown> {
    const batch = this.#queue(read);
    if (!batch) return loadWithoutLease(this.#reading, read, 'unavailable');
    const { slot } = batch;
    return batch.replies.then((replies) => this.#onFirstReply(read, replies[slot] as Reply, batch.sentAt));
  }

  /** As `#ask` for each read, but hits cost no promise of their own. */
  async #askAll(
    reads: readonly Read[],
    fetcher: BatchFetcher,
    put: (index: number, value: unknown) => void,
  ): Promise<void> {
    const pending: Promise<void>[] = [];
    const follow = (index: number, answer: Promise<unknown>): void => {
      const { key } = reads[index] as Read;
      const settled = answer.then((value) => put(index, value));
      settled.catch(() => fetcher.pause(key));
      pending.push(settled);
    };
    const places = new Map<Batch, [index: number, slot: number][]>();
    reads.forEach((read, index) => {
      const batch = this.#queue(read);
      if (!batch) follow(index, loadWithoutLease(this.#reading, read, 'unavailable'));
      else if (!places.get(batch)?.push([index, batch.slot])) places.set(batch, [[index, batch.slot]]);
    });
    const onReplies = async ([batch, slots]: [Batch, [number, number][]]): Promise<void> => {
      const replies = await batch.replies;
      for (const [index, slot] of slots) {
        const answer = this.#onFirstReply(
          reads[index] as Read,
          replies[slot] as Reply,
          batch.sentAt,
          fetcher,
        );
        if (isThenable(answer)) follow(index, answer as Promise<unknown>);
        else put(index, answer);
      }
    };
    await Promise.all([...places].map(onReplies));
    fetcher.expectNoMore();
    if (pending.length > 0) await Promise.all(pending);
  }

  /** `undefined` if the client may be closed, or the store may hold a value that this process failed to invalidate. */
  #queue(read: Read): Batch | undefined {
    const { gateway, tags, tier, leaseDraft, life } = this.#reading;
    if (life.closed) return undefined;
    if (this.#owed.covers(read.key)) return undefined;
    read.ticket = tier?.ticket ?? 0;
    if (read.options.tags.length > 0) read.earlyTags = tags.readEarly(read.options.tags);
    return gateway.queueRead(read.name, leaseDraft);
  }

  /** The answer, or a promise of it. Never throws. */
  #onFirstReply(read: Read, reply: Reply, askedAt: number, gatherer?: BatchFetcher): unknown {
    const reading = this.#reading;
    if (reply instanceof StoreError) {
      reading.settings.reporter.report(reply);
      return loadWithoutLease(reading, read, 'unavailable');
    }
    const { tags, signal } = read.options;
    if (reply.wrote && !signal?.aborted && !reading.leased.find(read.name, reply.stamp)) {
      gatherer?.expect(read.key);
      return loadUnderLease(reading, read, {
        seen: reply,
        entry: EMPTY,
        askedAt,
        tags,
        followsChange: false,
      });
    }
    const entry = reading.entries.decode(reply, read.key);
    const { value } = entry;
    let undecodable: string | undefined;
    if (value?.tags.length === 0 && nextStep(entry, reply.now, tags, reading.settings) === 'hit') {
      const answer = reading.answers.fromStore(read, value, 'hit', reply.now, askedAt);
      if (answer !== UNDECODABLE) return answer;
      undecodable = value.payload;
    }
    gatherer?.expect(read.key);
    return new Pursuit(reading, read, { seen: reply, entry, askedAt }, undecodable).run();
  }
}

/** Rejects as soon as `signal` aborts, and lets go of the reads' loads. */
function untilAborted<T>(answer: Promise<T>, reads: readonly Read[], signal: AbortSignal): Promise<T> {
  const stopListening = onAbort(signal, () => {
    for (const read of reads) read.detach(signal.reason);
  });
  return abortable(answer, signal).finally(stopListening);
}
