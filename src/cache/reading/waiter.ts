import { abortable } from '../../common/abort.ts';
import { Deferred } from '../../common/deferred.ts';
import type { Seen } from '../../store/contract.ts';
import type { Watch } from '../../store/wakeups.ts';
import type { Entry, Lease } from '../entry/entry.ts';
import { markAwaited } from '../entry/lease-rules.ts';
import type { Load, Loaded } from '../loading/load.ts';
import type { LoadLease } from '../loading/load-lease.ts';
import type { Parts } from '../parts.ts';
import type { Read } from './read.ts';

/** A reader that has seen this many leases end without a value stops waiting for others. */
const MAX_LEASES_AWAITED = 2;
/** More waiters poll less often, or their looks would crowd out the renewal of this process's own leases. */
const LOOKS_PER_POLL = 2000;

/** One read's waiting: for a load in this process, a lease in another, or a cooldown. */
export class Waiter {
  readonly #parts: Parts;
  readonly #read: Read;
  readonly #deadline: number;
  readonly #awaitedLeases = new Set<string>();
  #watch: Watch | undefined;
  #unchanged: { readonly stamp: string; readonly since: number } | undefined;

  constructor(parts: Parts, read: Read) {
    this.#parts = parts;
    this.#read = read;
    this.#deadline = parts.settings.runtime.monotonic() + parts.settings.waitMs;
  }

  get leftMs(): number {
    return this.#deadline - this.#parts.settings.runtime.monotonic();
  }

  /** Notes the lease, and tells whether this reader should still wait for it. */
  hasPatienceFor(lease: Lease): boolean {
    return this.#awaitedLeases.add(lease.id).size <= MAX_LEASES_AWAITED;
  }

  /**
   * The time by which to judge a record. Where clients' clocks write the deadlines, a dead holder's lease may
   * seem to have an hour left; how long this reader has seen the record unchanged is the better witness.
   */
  timeFor(seen: Seen, askedAt: number): number {
    const { store, runtime } = this.#parts.settings;
    if (store.clock === 'store') return seen.now;
    if (this.#unchanged?.stamp !== seen.stamp)
      this.#unchanged = { stamp: seen.stamp, since: runtime.monotonic() };
    const watchedMs = askedAt - this.#unchanged.since;
    return watchedMs > 0 ? Math.max(seen.now, seen.writtenAt + watchedMs) : seen.now;
  }

  /** Resolves with `undefined` if `waitMs` or the load's lease runs out first. */
  async join(load: Load): Promise<Loaded | undefined> {
    const lease = load.lease as LoadLease;
    this.#read.join(load);
    const outcome = new Deferred<Loaded | undefined>();
    const leave = (): void => outcome.resolve(undefined);
    const timer = this.#parts.settings.runtime.after(Math.ceil(this.leftMs), leave);
    lease.onExpiry ??= new Set();
    lease.onExpiry.add(leave);
    load.result.then(outcome.resolve, outcome.reject);
    try {
      const loaded = await abortable(outcome.promise, this.#read.options.signal);
      if (!loaded) this.#read.detach();
      return loaded;
    } finally {
      timer.cancel();
      lease.onExpiry.delete(leave);
    }
  }

  /**
   * Resolves when it is worth looking again; or with a newer record, if asking the lease's holder for a
   * wake-up brought one.
   */
  async wait(seen: Seen, entry: Entry, now: number): Promise<Seen | undefined> {
    const { wakeups, entries, settings } = this.#parts;
    const { name, key, fetcher, options } = this.#read;
    const { lease, cooldown } = entry;
    fetcher.pause(key);
    const wasWatching = this.#watch !== undefined;
    this.#watch ??= wakeups.watch(name);
    if (lease && settings.store.bus) {
      if (!lease.awaited) return entries.replace(name, seen, markAwaited(entry, lease));
      // The wake-up may have come between that look and the watch.
      if (!wasWatching) return undefined;
    }
    const blockedMs = Math.max(1, ((lease ?? cooldown)?.until ?? now) - now);
    const pollMs = settings.pollMs * Math.max(1, wakeups.watchers / LOOKS_PER_POLL);
    await abortable(this.#watch.sleep(Math.min(pollMs, blockedMs, this.leftMs)), options.signal);
    return undefined;
  }

  close(): void {
    this.#watch?.close();
  }
}
