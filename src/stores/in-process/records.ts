import { LRUCache } from 'lru-cache';
import { footprint } from './footprint.ts';

export interface LocalRecord {
  readonly data: string;
  readonly stamp: string;
  readonly writtenAt: number;
  readonly expiresAt: number;
  readonly guarded: boolean;
}

export interface RecordLimits {
  readonly maxEntries: number;
  readonly maxBytes: number;
}

type Cursor = Iterator<[string, LocalRecord]>;

const SWEEP_INTERVAL_MS = 1000;
/** Bounds the pause that one sweep causes. */
const RECORDS_PER_SWEEP = 20_000;
/** Bounds the search for expired records that a write to a full table makes. */
const RECORDS_PER_RECLAIM = 512;

/** What a record may grow by in a full table, so that a lock can be renewed and a count can gain a digit. */
const SLACK_BYTES = 64;

const sizeOf = (record: LocalRecord, name: string): number => footprint(name, record.data);

/** A bounded table of expiring records. Ordinary records are evicted when it is full; durable ones never. */
export class RecordTable {
  readonly #limits: RecordLimits;
  readonly #evictable: LRUCache<string, LocalRecord>;
  readonly #durable = new Map<string, LocalRecord>();
  #durableBytes = 0;
  #reclaimFrom: Cursor | undefined;
  #sweepFrom: Iterator<string> | undefined;
  #sweepDue = false;

  constructor(limits: RecordLimits) {
    this.#limits = limits;
    // Given `max`, the LRU allocates room for all of it up front, so the count is held in `set`.
    this.#evictable = new LRUCache({
      maxSize: limits.maxBytes,
      // The largest record that the store takes may count as more than that, and must not be dropped unsaid.
      sizeCalculation: (record, name) => Math.min(sizeOf(record, name), limits.maxBytes),
    });
  }

  get size(): number {
    return this.#evictable.size + this.#durable.size;
  }

  names(): string[] {
    return [...this.#oldestFirst()];
  }

  get(name: string, now: number): LocalRecord | undefined {
    const record = this.#evictable.get(name) ?? this.#durable.get(name);
    if (!record || record.expiresAt > now) return record;
    this.delete(name);
    return undefined;
  }

  /** False, with nothing changed, if there is no room for another durable record. */
  set(name: string, record: LocalRecord, durable: boolean): boolean {
    if (durable && !this.#hasRoom(name, record) && !this.#makeRoom(name, record)) return false;
    this.#deleteDurable(name);
    if (durable) {
      this.#evictable.delete(name);
      this.#durable.set(name, record);
      this.#durableBytes += sizeOf(record, name);
    } else {
      this.#evictable.set(name, record);
      if (this.#evictable.size > this.#limits.maxEntries) this.#evictable.pop();
    }
    this.#sweepLater();
    return true;
  }

  delete(name: string): void {
    if (!this.#evictable.delete(name)) this.#deleteDurable(name);
  }

  #deleteDurable(name: string): void {
    const record = this.#durable.get(name);
    if (!record) return;
    this.#durable.delete(name);
    this.#durableBytes -= sizeOf(record, name);
  }

  #hasRoom(name: string, record: LocalRecord): boolean {
    const old = this.#durable.get(name);
    if (!old && this.#durable.size >= this.#limits.maxEntries) return false;
    const growth = sizeOf(record, name) - (old ? sizeOf(old, name) : 0);
    const slack = growth <= SLACK_BYTES ? SLACK_BYTES * this.#durable.size : 0;
    return this.#durableBytes + growth <= this.#limits.maxBytes + slack;
  }

  /** Writes can outrun the sweep, and records that have expired must not keep a new one out. */
  #makeRoom(name: string, record: LocalRecord): boolean {
    // The oldest writes are the likeliest. A second search moves on through the table, past lasting ones.
    this.#reclaim(this.#durable.entries(), record.writtenAt);
    this.#reclaimFrom = this.#reclaim(this.#reclaimFrom ?? this.#durable.entries(), record.writtenAt);
    return this.#hasRoom(name, record);
  }

  /** Gives the cursor back, unless it has reached the end. */
  #reclaim(cursor: Cursor, now: number): Cursor | undefined {
    for (let left = RECORDS_PER_RECLAIM; left > 0; left--) {
      const { done, value } = cursor.next();
      if (done) return undefined;
      if (value[1].expiresAt <= now) this.#deleteDurable(value[0]);
    }
    return cursor;
  }

  #sweepLater(): void {
    if (this.#sweepDue || this.size === 0) return;
    this.#sweepDue = true;
    RecordTable.#scheduleSweep(new WeakRef(this));
  }

  /** The timer holds the table weakly, so that a dropped cache is collected. */
  static #scheduleSweep(reference: WeakRef<RecordTable>): void {
    setTimeout(() => {
      const table = reference.deref();
      if (table) table.#sweep();
    }, SWEEP_INTERVAL_MS).unref();
  }

  /** Live, so that it holds on to no evicted names. Changes to the table can only end a pass early. */
  *#oldestFirst(): Generator<string> {
    yield* this.#evictable.rkeys();
    yield* this.#durable.keys();
  }

  #sweep(): void {
    const now = Date.now();
    for (let left = RECORDS_PER_SWEEP; left > 0; left--) {
      this.#sweepFrom ??= this.#oldestFirst();
      const { done, value: name } = this.#sweepFrom.next();
      if (done) {
        this.#sweepFrom = undefined;
        break;
      }
      const record = this.#evictable.peek(name) ?? this.#durable.get(name);
      if (record && record.expiresAt <= now) this.delete(name);
    }
    // An idle iterator would keep every table that the map has outgrown alive.
    this.#reclaimFrom = undefined;
    this.#sweepDue = false;
    this.#sweepLater();
  }
}
