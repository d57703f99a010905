import { checkInteger, checkOptionNames } from '../../common/checks.ts';
import { randomToken } from '../../common/token.ts';
import {
  ABSENT,
  absent,
  type Draft,
  type Result,
  type ScanPage,
  type Seen,
  type Store,
  type Swap,
  UNGUARDED,
} from '../../store/contract.ts';
import { InProcessBus } from './bus.ts';
import { type LocalRecord, type RecordLimits, RecordTable } from './records.ts';

export interface MemoryStoreOptions {
  /** The most cache records, and separately the most locks and expiring records. Default 250,000. */
  maxEntries?: number;
  /** The same two limits by the heap that records take: their text, and 300 bytes each. Default 128 MiB. */
  maxBytes?: number;
}

export interface MemoryStore extends Store {
  /** Records held, with those that have expired and are not yet swept. */
  readonly size: number;
}

/**
 * A store inside this process. When it is full it evicts the least recently used cache record, and refuses
 * a new lock or expiring record.
 */
export function memoryStore(options: MemoryStoreOptions = {}): MemoryStore {
  checkOptionNames(options, ['maxEntries', 'maxBytes']);
  return new InProcessStore({
    maxEntries: checkInteger('maxEntries', options.maxEntries ?? 250_000, 1, 2 ** 23),
    maxBytes: checkInteger('maxBytes', options.maxBytes ?? 128 * 2 ** 20, 4096, Number.MAX_SAFE_INTEGER),
  });
}

class InProcessStore implements MemoryStore {
  readonly label = 'in-process';
  readonly clock = 'store';
  readonly local = true;
  readonly maxBatch = 1024;
  readonly maxDataBytes: number;
  readonly bus = new InProcessBus();
  readonly #table: RecordTable;

  constructor(limits: RecordLimits) {
    this.#table = new RecordTable(limits);
    this.maxDataBytes = Math.floor(limits.maxBytes / 2);
  }

  get size(): number {
    return this.#table.size;
  }

  async read(names: readonly string[], create?: Draft): Promise<Result[]> {
    const now = Date.now();
    const stamp = randomToken();
    return names.map((name) => {
      const record = this.#table.get(name, now);
      return record || !create ? see(record, now, false) : this.#write(name, create, stamp, now, false);
    });
  }

  async swap(swaps: readonly Swap[], group?: string): Promise<Result[]> {
    const now = Date.now();
    const stamp = randomToken();
    const unwatched = group !== undefined && !this.bus.hasList(group);
    return swaps.map(({ name, expected, draft }) => {
      const record = this.#table.get(name, now);
      const matches = expected === UNGUARDED ? !record?.guarded : expected === (record?.stamp ?? ABSENT);
      if (!matches) return see(record, now, false);
      if (draft) return this.#write(name, draft, stamp, now, unwatched);
      if (record) this.#table.delete(name);
      return see(undefined, now, true, unwatched);
    });
  }

  async scan(prefix: string): Promise<ScanPage> {
    return { names: this.#table.names().filter((name) => name.startsWith(prefix)), cursor: undefined };
  }

  #write(name: string, draft: Draft, stamp: string, now: number, unwatched: boolean): Result {
    const { data, ttlMs, guarded = false, durable = false } = draft;
    const record = { data, stamp, writtenAt: now, expiresAt: now + ttlMs, guarded };
    if (this.#table.set(name, record, durable)) return see(record, now, true, unwatched);
    return new Error('it is full of records that may not be evicted. Raise the limits of memoryStore().');
  }
}

function see(record: LocalRecord | undefined, now: number, wrote: boolean, unwatched = false): Seen {
  const { data, stamp, writtenAt } = record ?? absent(now);
  return { data, stamp, writtenAt, now, inherited: false, wrote, unwatched };
}
