import { LRUCache } from 'lru-cache';
import { processWide } from '../common/process-wide.ts';
import { StoreError } from '../errors.ts';
import { type Batch, type Reply, seenIn } from '../store/batch.ts';
import { ABSENT, type Seen, type Swap } from '../store/contract.ts';
import { Bids } from './bids.ts';
import type { Context } from './context.ts';
import { Queue } from './queue.ts';
import { FRESH_MS } from './queue-rules.ts';
import { decodeLock, type LockRecord, landed, NOBODY, unreadable } from './record.ts';
import { rememberLast } from './remember-last.ts';
import * as rules from './rules.ts';

const REMEMBERED_LOCKS = 1024;
/** One for a wrong guess, one for a stamp that changed in a failover, and one more. */
const BIDS = 3;
/** Only the holder's own requests, one waiter's mark and a failover change the record of a held lock. */
const HOLDER_ATTEMPTS = 8;

/** One write of a lock's record. */
export interface View {
  readonly record: LockRecord | undefined;
  readonly stamp: string;
  readonly inherited: boolean;
  /** The store's time when it last showed this write. */
  readonly now: number;
  /** When this instance first received this write, on the monotonic clock. */
  readonly since: number;
}

/** A grant or a renewal, as the store confirmed it. */
export interface Grant {
  readonly name: string;
  readonly recordName: string;
  readonly record: LockRecord;
  readonly stamp: string;
  /** The holder's ticket, if it waited. It may still stand in the queue. */
  readonly ticket: string | undefined;
  /** No later than when the request left, on the monotonic clock and on the wall clock. */
  readonly sentAt: number;
  readonly sentAtWall: number;
}

export function isGrant(result: Grant | View): result is Grant {
  return 'sentAt' in result;
}

const NOTHING: View = { record: undefined, stamp: ABSENT, inherited: false, now: 0, since: 0 };

/** In-process stores keep no released records, which would fill them. These keep their fences rising. */
const highestLocalFence = processWide('highestLocalFence', () => ({ granted: 0, released: 0 }));

/** Applies the lock rules to the store. Every method rejects if the store fails. */
export class LockTable {
  readonly #context: Context;
  readonly #clock: rules.Clock;
  readonly #isLocal: boolean;
  readonly #bids: Bids;
  // The locks of one batch have the same records, so each step is worked out once for all of them.
  readonly #granted = rememberLast((previous: LockRecord | undefined, inherited: boolean, bid: rules.Bid) =>
    rules.granted(previous, inherited, bid, this.#clock),
  );
  readonly #landed = rememberLast(landed);
  readonly #released = rememberLast(rules.released);
  readonly #draftOf = rememberLast(rules.draftOf);
  readonly #viewAfterRelease = rememberLast((held: LockRecord, { stamp, now }: Seen): View => {
    const since = this.#context.settings.runtime.monotonic();
    return { record: this.#released(held, undefined), stamp, inherited: false, now, since };
  });
  readonly #views = new LRUCache<string, View>({ max: REMEMBERED_LOCKS });
  /** Grants of this instance that nobody uses, but that a failed request may have left in the store. */
  readonly #orphans = new LRUCache<string, true>({ max: REMEMBERED_LOCKS });

  constructor(context: Context) {
    this.#context = context;
    this.#clock = context.settings.store.clock;
    this.#isLocal = context.settings.store.local === true;
    this.#bids = new Bids(context.settings.owner);
  }

  /** Whoever watches a record passes its last view, since other locks may push that out of `#views`. */
  async read(name: string, last?: View): Promise<View> {
    return this.#view(name, await this.#context.read('lock', name), last);
  }

  /** How long until the bearer of `ticket` may take the lock, if its record stays as it is. */
  blockedMs(name: string, { record, now, since }: View, ticket?: string): number {
    if (!record || (this.#orphans.size > 0 && this.#orphans.has(grantId(name, record.token)))) return 0;
    const watchedMs = this.#context.settings.runtime.monotonic() - since;
    return rules.blockedMs(record, { now, watchedMs, clock: this.#clock }, ticket);
  }

  /** The record, if it has only just been reserved for a waiter. Whoever means to wait need not ask again. */
  justReserved(name: string): View | undefined {
    const view = this.#views.peek(name);
    if (view?.record?.state !== 'free' || view.record.token === NOBODY) return undefined;
    return this.#context.settings.runtime.monotonic() - view.since < FRESH_MS ? view : undefined;
  }

  /** Takes the lock if the rules allow it now. Else gives what stands in the way. */
  async take(name: string, leaseMs: number, from?: View, ticket?: string): Promise<Grant | View> {
    const { runtime } = this.#context.settings;
    const recordName = this.#context.recordName('lock', name);
    if (from && this.blockedMs(name, from, ticket) > 0) return from;
    let view = from ?? this.#guess(name);
    for (let attempt = 1; ; attempt++) {
      const fenceFloor = this.#isLocal ? highestLocalFence.granted : 0;
      const bid = this.#bids.for(name, leaseMs, ticket !== undefined, fenceFloor);
      const { token } = bid;
      const draft = this.#granted(view.record, view.inherited, bid);
      const sentAt = runtime.monotonic();
      const sentAtWall = runtime.wall();
      let seen: Seen;
      try {
        const batch = this.#queue(recordName, view.stamp, draft);
        const { slot } = batch;
        seen = seenIn((await batch.replies)[slot] as Reply);
      } catch (error) {
        this.#orphans.set(grantId(name, token), true);
        throw error;
      }
      if (!seen.wrote) view = this.#view(name, seen);
      const record = seen.wrote ? this.#landed(draft, seen.writtenAt) : view.record;
      if (record?.token === token) {
        if (this.#isLocal) {
          highestLocalFence.granted = Math.max(highestLocalFence.granted, record.fence);
          // While this bid was queued, another may have been granted and released, and left no record.
          if (view.stamp === ABSENT && record.fence <= highestLocalFence.released) {
            this.#orphans.set(grantId(name, token), true);
            return this.take(name, leaseMs, this.#view(name, seen), ticket);
          }
        }
        return { name, recordName, record, ticket, stamp: seen.stamp, sentAt, sentAtWall };
      }
      if (attempt === BIDS || this.blockedMs(name, view, ticket) > 0) return view;
    }
  }

  /** Asks the holder to look at the queue when it releases. Gives what the record then holds. */
  async markWanted(name: string, from: View): Promise<View> {
    const recordName = this.#context.recordName('lock', name);
    let view = from;
    for (let attempt = 1; attempt <= BIDS && view.record?.state === 'held'; attempt++) {
      view = this.#view(name, await this.#swap(recordName, view.stamp, rules.wanted(view.record)));
    }
    return view;
  }

  /** `undefined` if the store no longer shows this grant, or if `isNeeded` turns false between attempts. */
  async renew(grant: Grant, isNeeded: () => boolean): Promise<Grant | undefined> {
    const { runtime } = this.#context.settings;
    let { record, stamp } = grant;
    for (let attempt = 1; attempt <= HOLDER_ATTEMPTS; attempt++) {
      const sent = { sentAt: runtime.monotonic(), sentAtWall: runtime.wall() };
      const seen = await this.#swap(grant.recordName, stamp, rules.renewed(record));
      stamp = seen.stamp;
      if (seen.wrote) return { ...grant, ...sent, record, stamp };
      const found = decodeLock(seen.data ?? '', seen.writtenAt);
      if (!rules.isSameGrant(found, record) || !isNeeded()) return undefined;
      record = found;
    }
    throw contended(grant.name);
  }

  /** False if the grant had been lost. */
  async release(grant: Grant): Promise<boolean> {
    let { record, stamp } = grant;
    try {
      for (let attempt = 1; attempt <= HOLDER_ATTEMPTS; attempt++) {
        let seen: Seen;
        if (record.state === 'wanted') seen = await this.#handOver(grant.name, record, stamp, grant.ticket);
        else {
          const batch = this.#queue(grant.recordName, stamp, this.#released(record, undefined));
          const { slot } = batch;
          seen = seenIn((await batch.replies)[slot] as Reply);
        }
        if (seen.wrote) {
          if (record.state === 'held') this.#rememberFree(grant.name, record, seen);
          return true;
        }
        const found = decodeLock(seen.data ?? '', seen.writtenAt);
        if (!rules.isSameGrant(found, record)) return rules.showsRelease(found, record);
        record = found;
        stamp = seen.stamp;
      }
      throw contended(grant.name);
    } catch (error) {
      this.#orphans.set(grantId(grant.name, record.token), true);
      throw error;
    }
  }

  /** For a waiter that has left the queue: if the lock is reserved for it, the next one gets it. */
  async decline(name: string, ticket: string): Promise<void> {
    const { record, stamp } = await this.read(name);
    if (record?.token === ticket) await this.#handOver(name, record, stamp, ticket);
  }

  async #handOver(
    name: string,
    record: LockRecord,
    stamp: string,
    ticket: string | undefined,
  ): Promise<Seen> {
    const context = this.#context;
    const queue = new Queue(context, name);
    const isOther = (entry: rules.Successor): boolean => entry.ticket !== ticket;
    const first = async (): Promise<rules.Successor | undefined> => (await queue.read()).find(isOther);
    const successor = queue.entries.find(isOther) ?? (await first());
    const seen = await this.#swap(context.recordName('lock', name), stamp, rules.released(record, successor));
    if (!seen.wrote) return seen;
    if (this.#isLocal) noteLocalRelease(record);
    this.#view(name, seen);
    const wake = (waiter: rules.Successor | undefined): Promise<void> =>
      waiter ? context.wakeups.wake(waiter.ticket) : Promise.resolve();
    // A waiter may have joined after our read, and then seen the lock still held.
    context.inBackground(successor ? wake(successor) : first().then(wake));
    if (successor) context.inBackground(this.#declineIfGone(name, queue, successor.ticket));
    return seen;
  }

  /** A waiter that left just before the lock was reserved for it had nothing to decline. */
  async #declineIfGone(name: string, queue: Queue, ticket: string): Promise<void> {
    try {
      if (!(await queue.holds(ticket))) await this.decline(name, ticket);
    } catch {
      // A reservation runs out by itself, and the caller may just have closed its client.
    }
  }

  #swap(name: string, expected: string, record: LockRecord): Promise<Seen> {
    return this.#context.gateway.swap(this.#swapOf(name, expected, record));
  }

  /** The usual grant and release await the batch itself, which spares each a promise. */
  #queue(name: string, expected: string, record: LockRecord): Batch {
    return this.#context.gateway.queueSwap(this.#swapOf(name, expected, record));
  }

  #swapOf(name: string, expected: string, record: LockRecord): Swap {
    const isKept = !this.#isLocal || record.token !== NOBODY;
    return { name, expected, draft: isKept ? this.#draftOf(record, this.#clock) : undefined };
  }

  /** A swap on a wrong guess costs what a read would, and tells as much. */
  #guess(name: string): View {
    const view = this.#views.get(name);
    if (!view || this.blockedMs(name, view) > 0) return NOTHING;
    const ageMs = this.#context.settings.runtime.monotonic() - view.since;
    return this.#clock === 'store' && ageMs > rules.RETENTION_MS ? NOTHING : view;
  }

  #rememberFree(name: string, held: LockRecord, seen: Seen): void {
    if (this.#isLocal) {
      noteLocalRelease(held);
      this.#views.delete(name);
    } else this.#views.set(name, this.#viewAfterRelease(held, seen));
  }

  #view(name: string, { data, stamp, inherited, now, writtenAt }: Seen, last?: View): View {
    const record = data === undefined ? undefined : decodeLock(data, writtenAt);
    if (data !== undefined && !record) throw unreadable(name, this.#context.recordName('lock', name));
    const known = last?.stamp === stamp ? last : this.#views.get(name);
    const since = known?.stamp === stamp ? known.since : this.#context.settings.runtime.monotonic();
    const view = { record, stamp, inherited, now, since };
    this.#views.set(name, view);
    return view;
  }
}

function grantId(name: string, token: string): string {
  return `${token} ${name}`;
}

function noteLocalRelease({ fence }: LockRecord): void {
  highestLocalFence.released = Math.max(highestLocalFence.released, fence);
}

function contended(name: string): StoreError {
  return new StoreError('STORE_CONTENDED', 'The record of a held lock kept changing.', { key: name });
}
