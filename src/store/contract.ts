/** The stamp of a name that holds no record. As `expected`, it matches only that. */
export const ABSENT = '';
/**
 * As `expected`, matches an absent record and any record that is not `guarded`. A store without a clock
 * must really remove a record that looks expired, since it may look alive to another client.
 */
export const UNGUARDED = '*';

/** A record to write. */
export interface Draft {
  /** Non-empty, well-formed text without NUL, of at most `maxDataBytes` in UTF-8. */
  readonly data: string;
  /** Whole milliseconds from the time of writing, at least 1. `Infinity` only where `clock` is `client`. */
  readonly ttlMs: number;
  /** Only a swap that names this record's stamp may change it. */
  readonly guarded?: boolean;
  /** It is no cached value: losing it early would break a promise, if only of fairness. A store that can refuse a write rather than evict does so. */
  readonly durable?: boolean;
}

/** Replace or delete one record, if it is the expected one. */
export interface Swap {
  readonly name: string;
  /** A stamp, `ABSENT` or `UNGUARDED`. */
  readonly expected: string;
  /** `undefined` deletes. */
  readonly draft: Draft | undefined;
}

/** What one name held when a request had been carried out. */
export interface Seen {
  /** `undefined` if there is no record or it has expired. Empty if the store cannot read what is there. */
  readonly data: string | undefined;
  /**
   * Identifies this write of this name. It holds at least 64 random bits and never comes back, even after
   * a delete, a restart or a request that was carried out twice. Different names may share a stamp.
   */
  readonly stamp: string;
  /** When the record was written, in epoch milliseconds (with a fraction, if the clock has one). */
  readonly writtenAt: number;
  /** The time of this reply, on the clock of `writtenAt`. */
  readonly now: number;
  /**
   * The record was written before a restart or failover that may have lost later writes. A record's stamp
   * changes when it becomes inherited, so that a swap prepared before then fails.
   */
  readonly inherited: boolean;
  /**
   * This request created, replaced or deleted the record. A resent request that finds its own write says
   * so too; once another write has covered it, only the data can tell.
   */
  readonly wrote: boolean;
  /** In the same atomic step as this swap, the group passed to `swap` had no member list. Optional. */
  readonly unwatched?: boolean;
}

/** One name can fail while others succeed, as when one shard is down or the store is full. */
export type Result = Seen | Error;

export interface ScanPage {
  readonly names: readonly string[];
  /** `undefined` after the last page. */
  readonly cursor: string | undefined;
}

/**
 * Records with compare-and-set, in batches. A store knows nothing of caches or locks.
 *
 * Each name is linearizable; a batch need not be atomic. A batch has 1 to `maxBatch` distinct names and is
 * answered in their order. Names are well-formed text of at most 1,024 bytes in UTF-8, without NUL or
 * braces. A store sets no deadlines and makes no promise about a request that it did not answer.
 */
export interface Store {
  /** Names the store in messages. */
  readonly label: string;
  /** Whose clock stamps and expires records. A client's clock never decides whether a stamp matches. */
  readonly clock: 'store' | 'client';
  /** Answers without I/O, so calls need no deadline and only this process sees the records. */
  readonly local?: boolean;
  /** Why locks would be unsafe here, as the end of a sentence that starts with "because". */
  readonly refusesLocks?: string;
  readonly maxBatch: number;
  /** Where a request costs little: two batches of this size, one behind the other, beat one of twice the size. */
  readonly minBatch?: number | undefined;
  /** Where each write is a request: how many swaps may be under way before more would miss their deadline. */
  readonly maxWritesInFlight?: number | undefined;
  readonly maxDataBytes: number;

  /**
   * Reads each name. With `create`, writes that record under each name that has none. A store that is full
   * may answer "absent" in place of creating. `likelyCharacters` is the mean length of the data that this caller
   * last read, for a store that has a better way to fetch large records.
   */
  read(names: readonly string[], create?: Draft, likelyCharacters?: number): Promise<readonly Result[]>;

  /**
   * Carries out each swap whose record is the expected one, and answers with what each name then holds.
   * A store may use `group` to set `unwatched`, which saves an invalidation its `announce`.
   */
  swap(swaps: readonly Swap[], group?: string): Promise<readonly Result[]>;

  /** Which of several servers holds the name, if that is known. One that times out then fails only its names. */
  shardOf?(name: string): string | number | undefined;

  /** Pages through at least the names with this prefix that hold a record throughout the scan. */
  scan?(prefix: string, cursor: string | undefined): Promise<ScanPage>;

  readonly bus?: Bus;
}

export interface Subscription {
  /** Resolves once the store delivers to this listener. After a rejection, close and subscribe again. */
  readonly ready: Promise<void>;
  /** Never rejects. Closing the last subscription frees whatever the bus opened. */
  close(): Promise<void>;
}

/** A place in a group's stream of announcements. */
export interface Position {
  /** Names one member list. It has no spaces and never repeats. */
  readonly epoch: string;
  /** How many announcements have been made on that list. */
  readonly sequence: number;
}

export interface Audience extends Position {
  /** The members whose leases still run, with the time left of each. */
  readonly members: readonly { readonly id: string; readonly leftMs: number }[];
  /** Time since the list was created. `Infinity` if no earlier list can have been lost. */
  readonly listAgeMs: number;
}

/**
 * Messages between processes, and the member lists of read leases. A message may be lost without notice.
 *
 * A group's list counts as missing if it is inherited. It lasts for an hour after the last `renew` or
 * creating `announce`; where `listAgeMs` is `Infinity`, one without members may go sooner.
 */
export interface Bus {
  publish(channel: string, message: string): Promise<void>;

  /** An open subscription never keeps a process alive that has closed its own client. */
  subscribe(channel: string, listener: (message: string) => void): Subscription;

  /** Messages seem to have stopped: replace the connection that receives them, keeping the subscriptions. */
  reconnect(): void;

  /** Atomically: creates the list if it is missing, and lets `member`'s lease end `leaseMs` from now. */
  renew(group: string, member: string, leaseMs: number): Promise<Position>;

  /**
   * Atomically: raises the sequence, publishes `${epoch} ${sequence} ${message}` on the channel `group` and
   * reads the members. A missing list is first created if `create` is set; else nothing happens, and the
   * answer is `undefined`.
   */
  announce(group: string, message: string, create: boolean): Promise<Audience | undefined>;

  leave(group: string, member: string): Promise<void>;
}

/** The answer for a name that holds no record. */
export function absent(now: number, wrote = false): Seen {
  return { data: undefined, stamp: ABSENT, writtenAt: 0, now, inherited: false, wrote };
}
