import { type Runtime, sleep } from '../common/runtime.ts';
import { StoreError } from '../errors.ts';
import { type Batch, type Picker, ReadBatch, type Reply, SwapBatch, seenIn } from './batch.ts';
import { BATCH_CHARACTERS, BatchSizes } from './batch-sizes.ts';
import { Breaker, type BreakerSettings } from './breaker.ts';
import type { Draft, Result, Seen, Store, Swap } from './contract.ts';
import { Rivals, type Turn } from './rivals.ts';
import { WriteRoom } from './write-room.ts';

/** More batches wait here, where their deadlines have not started and an outage fails them at once. */
const MAX_BATCHES_IN_FLIGHT = 32;
const MAX_BATCHES_WAITING = 65_536;
const MAX_SWAP_ATTEMPTS = 64;

export interface GatewaySettings extends BreakerSettings {
  /** Passed to the store with each batch of swaps. */
  readonly group?: string | undefined;
}

/** The one way to a store: calls made in one tick share a batch, and every call has a deadline. */
export class Gateway {
  readonly store: Store;
  readonly runtime: Runtime;
  readonly maxWritesInFlight: number;
  readonly #group: string | undefined;
  readonly #breaker: Breaker;
  readonly #sizes: BatchSizes;
  readonly #writeRoom: WriteRoom;
  readonly #rivals = new Rivals();
  #openReads: ReadBatch[] = [];
  #openSwaps: SwapBatch | undefined;
  // Arrays, since a long-lived Set that churns keeps its old members from being collected young.
  /** Batches not yet sent, oldest first. */
  readonly #waiting: Batch[] = [];
  readonly #inFlight: Batch[] = [];
  #flushDue = false;
  #headStart = false;

  constructor(settings: GatewaySettings) {
    this.store = settings.store;
    this.runtime = settings.runtime;
    this.#group = settings.group;
    this.#breaker = new Breaker(settings);
    this.#writeRoom = new WriteRoom(settings.store);
    this.maxWritesInFlight = this.#writeRoom.limit;
    this.#sizes = new BatchSizes(settings.store);
  }

  /** A call has timed out, and the store as a whole has not answered since. */
  get isDown(): boolean {
    return this.#breaker.isOpen;
  }

  /** The same for the shard that holds `name`. */
  isDownFor(name: string): boolean {
    return this.#breaker.outagesOf([name])?.[0] !== undefined;
  }

  /**
   * Adds a read to a batch; its reply will be at the batch's present `slot`. Reads share a batch only if
   * they pass the same `create` object, and every read of a name that it creates is told that it wrote.
   */
  queueRead(name: string, create?: Draft): Batch {
    let batch: ReadBatch | undefined;
    for (const open of this.#openReads) if (open.create === create && !open.sealed) batch = open;
    if (!batch) {
      batch = this.#enqueue(new ReadBatch(create, this.#sizes.meanCharacters));
      this.#openReads = [...this.#openReads.filter((open) => !open.sealed), batch];
    }
    batch.add(name);
    if (batch.names.length >= this.#sizes.reads) this.#seal(batch);
    return batch;
  }

  /** Adds a swap to a batch; its reply will be at the batch's present `slot`. */
  queueSwap(swap: Swap): Batch {
    let batch = this.#openSwaps;
    if (!batch || batch.sealed || !batch.add(swap)) {
      if (batch) batch.sealed = true;
      batch = this.#openSwaps = this.#enqueue(new SwapBatch());
      batch.add(swap);
    }
    const size = Math.min(this.#sizes.swaps, this.#writeRoom.batchSize);
    if (batch.names.length >= size || batch.characters >= BATCH_CHARACTERS) this.#seal(batch);
    return batch;
  }

  /** Rejects with a `StoreError`. */
  read(name: string, create?: Draft): Promise<Seen> {
    return replyOf(this.queueRead(name, create));
  }

  /** A reply for each name. Never rejects. */
  readAll(names: readonly string[], create?: Draft): Promise<readonly Reply[]> {
    const places = names.map((name) => {
      const batch = this.queueRead(name, create);
      return { batch, slot: batch.slot };
    });
    const batch = places[0]?.batch;
    if (batch && batch === places.at(-1)?.batch) {
      return batch.replies.then((replies) => places.map(({ slot }) => replies[slot] as Reply));
    }
    return Promise.all(places.map(async ({ batch, slot }) => (await batch.replies)[slot] as Reply));
  }

  /** Rejects with a `StoreError`, after which the swap may or may not have happened. */
  swap(swap: Swap): Promise<Seen> {
    return replyOf(this.queueSwap(swap));
  }

  /**
   * Compare-and-set until it lands. `plan` turns what was last seen into a swap, or into `undefined` to
   * stop. Resolves with the last thing seen, after calling `landed` if the last swap was carried out.
   */
  async update(first: Seen, plan: (seen: Seen) => Swap | undefined, landed?: () => void): Promise<Seen> {
    let seen = first;
    let turn: Turn | undefined;
    try {
      for (let attempt = 1; ; attempt++) {
        const swap = plan(seen);
        if (!swap) return seen;
        const batch = this.queueSwap(swap);
        const { slot } = batch;
        seen = seenIn((await batch.replies)[slot] as Reply);
        if (seen.wrote) {
          landed?.();
          return seen;
        }
        if (attempt === MAX_SWAP_ATTEMPTS) {
          throw new StoreError('STORE_CONTENDED', `A record changed under ${attempt} attempts to update it.`);
        }
        if (attempt % 4 !== 0) continue;
        turn ??= this.#rivals.lineUp(swap.name, seen);
        if (attempt === 4 && turn.ahead) await turn.ahead;
        // Processes that retry in step would let the nearest one win every round.
        else if (!this.store.local) await sleep(this.runtime, this.runtime.random() * attempt);
        seen = await this.read(swap.name);
      }
    } finally {
      turn?.end();
    }
  }

  /** Any other call to the store or its bus, about the record `name`. Rejects with a `StoreError`. */
  call<T>(name: string, send: () => Promise<T>, background = false): Promise<T> {
    return new Promise((succeed, fail) =>
      this.#breaker.run({ names: [name], background, send, succeed, fail }),
    );
  }

  /** Wraps what the store raised outside a call. */
  wrap(cause: unknown): StoreError {
    return this.#breaker.wrap(cause);
  }

  /** Whether the store takes a record this large, with `reservedBytes` to spare. */
  fits(data: string, reservedBytes = 0): boolean {
    const roomBytes = this.store.maxDataBytes - reservedBytes;
    return data.length * 3 <= roomBytes || Buffer.byteLength(data) <= roomBytes;
  }

  /** Resolves once every read and swap made so far has its reply. */
  async drain(): Promise<void> {
    await Promise.all([...this.#inFlight, ...this.#waiting].map((batch) => batch.replies));
  }

  /** Calls are sent again, until the next one times out. */
  forgetOutage(): void {
    this.#breaker.reset();
  }

  /** Stops background work. Calls still go through. */
  close(): void {
    this.#breaker.close();
  }

  /** The queue may be long, and then its last batches say enough. */
  get #namesUnderWay(): number {
    let names = (this.#waiting.at(-1)?.names.length ?? 0) + (this.#waiting.at(-2)?.names.length ?? 0);
    for (const batch of this.#inFlight) names += batch.names.length;
    return names;
  }

  #enqueue<B extends Batch>(batch: B): B {
    if (this.#waiting.length >= MAX_BATCHES_WAITING) {
      const message = `${MAX_BATCHES_WAITING} batches are already waiting for the ${this.store.label} store.`;
      batch.sealed = true;
      batch.settle([new StoreError('STORE_UNAVAILABLE', message)]);
      return batch;
    }
    this.#sizes.noteNewBatch(this.#namesUnderWay);
    this.#waiting.push(batch);
    this.#flushSoon();
    return batch;
  }

  /**
   * A full batch leaves at once, so that the server works on it while the next one fills. Clients write once
   * in each turn of the event loop, so the first of a turn goes alone, or the two sides would wait for each other.
   */
  #seal(batch: Batch): void {
    batch.sealed = true;
    if (this.#headStart || this.#inFlight.length >= MAX_BATCHES_IN_FLIGHT || !this.#writeRoom.admits(batch))
      return;
    const place = this.#waiting.lastIndexOf(batch);
    if (place < 0) return;
    this.#send(this.#waiting.splice(place, 1)[0] as Batch);
    if (this.store.local) return;
    this.#headStart = true;
    this.runtime.afterIo(() => {
      this.#headStart = false;
      this.#flush();
    });
  }

  #flushSoon(): void {
    if (this.#flushDue) return;
    this.#flushDue = true;
    // An idle store is asked at once. While it is busy, the calls of other I/O events may join.
    if (this.#inFlight.length === 0 || this.store.local) this.runtime.endOfTick(this.#flush);
    else this.runtime.afterIo(this.#flush);
  }

  readonly #flush = (): void => {
    this.#flushDue = false;
    if (this.#headStart) return;
    let passed = 0;
    let kept = 0;
    while (passed < this.#waiting.length && this.#inFlight.length < MAX_BATCHES_IN_FLIGHT) {
      const batch = this.#waiting[passed++] as Batch;
      if (this.#writeRoom.admits(batch)) this.#send(batch);
      else this.#waiting[kept++] = batch;
    }
    this.#waiting.splice(kept, passed - kept);
  };

  #send(batch: Batch): void {
    batch.sealed = true;
    batch.sentAt = this.runtime.monotonic();
    this.#inFlight.push(batch);
    this.#writeRoom.take(batch);
    // Names on a shard that is down stay behind, so that they do not make the others time out.
    const outages = this.#breaker.outagesOf(batch.names);
    const pick: Picker = (items) => (outages ? items.filter((_, slot) => !outages[slot]) : items);
    const settle = (replies: readonly Reply[]): void => {
      let next = 0;
      this.#settle(batch, outages?.map((outage) => outage ?? (replies[next++] as Reply)) ?? replies);
    };
    const names = pick(batch.names);
    if (names.length === 0) settle([]);
    else {
      this.#breaker.run({
        names,
        send: () => batch.send(this.store, pick, this.#group),
        succeed: (results) => settle(this.#accept(batch, results)),
        fail: (error) => settle(new Array(names.length).fill(error)),
        // Records too large to arrive in time must still teach their size.
        late: (results) => this.#accept(batch, results),
      });
    }
  }

  #accept(batch: Batch, results: readonly Result[]): readonly Reply[] {
    let characters = 0;
    let failed = false;
    for (const result of results) {
      if (result instanceof Error) failed = true;
      else characters += result.data?.length ?? 0;
    }
    if (batch instanceof ReadBatch && !this.store.local) this.#sizes.noteRead(characters / results.length);
    if (!failed) return results as readonly Seen[];
    return results.map((result) => (result instanceof Error ? this.#breaker.wrap(result) : result));
  }

  #settle(batch: Batch, replies: readonly Reply[]): void {
    this.#sizes.noteReply(this.#namesUnderWay);
    this.#inFlight.splice(this.#inFlight.indexOf(batch), 1);
    this.#writeRoom.giveBack(batch);
    batch.settle(replies);
    if (this.#waiting.length > 0) this.#flushSoon();
  }
}

function replyOf(batch: Batch): Promise<Seen> {
  const { slot } = batch;
  return batch.replies.then((replies) => seenIn(replies[slot] as Reply));
}
