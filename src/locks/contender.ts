import { abortable, onAbort } from '../common/abort.ts';
import { describe } from '../common/checks.ts';
import { Deferred } from '../common/deferred.ts';
import type { Timer } from '../common/runtime.ts';
import { randomToken } from '../common/token.ts';
import { ClosedError, LockBusyError } from '../errors.ts';
import type { Watch } from '../store/wakeups.ts';
import type { Context } from './context.ts';
import type { Keeper } from './keeper.ts';
import type { HeldLease } from './lease.ts';
import { Queue } from './queue.ts';
import { pollDelayMs } from './queue-rules.ts';
import type { Grant, LockTable, View } from './table.ts';
import { Turns } from './turns.ts';

/** A lock that this instance holds only briefly passes to its next caller without the store's queue. */
const OWN_HOLDER_WAIT_MS = 5;
/** A cancelled call gets this long to leave the queue first, so that its caller finds nothing reserved. */
const CANCEL_GRACE_MS = 25;
const MAX_LATE_GRANTS = 3;

export interface LockRequest {
  readonly name: string;
  readonly leaseMs: number;
  readonly waitMs: number;
  readonly signal: AbortSignal | undefined;
}

/** Gets leases for one instance. */
export class Contender {
  readonly #context: Context;
  readonly #table: LockTable;
  readonly #keeper: Keeper;
  readonly #turns: Turns;
  #calls = 0;
  #idle: Deferred<void> | undefined;

  constructor(context: Context, keeper: Keeper) {
    this.#context = context;
    this.#table = keeper.table;
    this.#keeper = keeper;
    this.#turns = new Turns(context.settings.runtime);
  }

  acquire(request: LockRequest): Promise<HeldLease> {
    return this.#cancellable(this.#acquire(request), request.signal);
  }

  tryAcquire(request: LockRequest): Promise<HeldLease | undefined> {
    return this.#cancellable(this.#tryAcquire(request), request.signal);
  }

  /** Resolves once no call is under way. */
  async idle(): Promise<void> {
    if (this.#calls === 0) return;
    this.#idle ??= new Deferred();
    await this.#idle.promise;
  }

  async #acquire(request: LockRequest): Promise<HeldLease> {
    const { name, leaseMs, waitMs, signal } = request;
    const { runtime } = this.#context.settings;
    const startedAt = runtime.monotonic();
    this.#check(request);
    if (!this.#turns.take(name) && !(await this.#turns.wait(name, waitMs, signal))) {
      this.#check(request);
      throw this.#busy(request, undefined);
    }
    this.#calls++;
    try {
      const own = this.#keeper.leaseOn(name);
      if (own && waitMs > 0) await own.freedWithin(OWN_HOLDER_WAIT_MS);
      for (let attempt = 1; ; attempt++) {
        this.#check(request);
        const result = await this.#table.take(name, leaseMs);
        const lease = isGrant(result)
          ? this.#keeper.adopt(result, undefined)
          : await this.#queueUp(request, startedAt, result);
        if (this.#isUsable(lease, request)) return lease;
        await this.#giveBack(lease, request, attempt);
      }
    } finally {
      this.#turns.pass(name);
      if (--this.#calls === 0) this.#idle?.resolve();
    }
  }

  async #tryAcquire(request: LockRequest): Promise<HeldLease | undefined> {
    const { name, leaseMs } = request;
    this.#check(request);
    if (this.#keeper.leaseOn(name)?.remainingMs) return undefined;
    this.#calls++;
    try {
      for (let attempt = 1; ; attempt++) {
        let result = await this.#table.take(name, leaseMs);
        if (!isGrant(result)) result = await this.#outwaitAbandoned(request, result);
        if (!isGrant(result)) return undefined;
        const lease = this.#keeper.adopt(result, undefined);
        if (this.#isUsable(lease, request)) return lease;
        await this.#giveBack(lease, request, attempt);
      }
    } finally {
      if (--this.#calls === 0) this.#idle?.resolve();
    }
  }

  /**
   * Without a store clock, only watching can end a dead holder's lease. Processes that try once and exit
   * would be refused for ever, so a try watches a lease that looks overdue, until it is renewed or ends.
   */
  async #outwaitAbandoned(request: LockRequest, first: View): Promise<Grant | View> {
    const { record, now, stamp } = first;
    if (!record || record.state === 'free' || record.endsAt > now) return first;
    const watch = this.#context.wakeups.watch(randomToken());
    try {
      let view = first;
      while (view.stamp === stamp && this.#table.blockedMs(view) > 0) {
        await this.#sleep(
          watch,
          Math.min(this.#context.settings.pollMs, this.#table.blockedMs(view)),
          request,
        );
        view = await this.#table.read(request.name);
      }
      return await this.#table.take(request.name, request.leaseMs, view);
    } finally {
      watch.close();
    }
  }

  async #queueUp(request: LockRequest, startedAt: number, first: View): Promise<HeldLease> {
    const { name, leaseMs, waitMs } = request;
    const { runtime } = this.#context.settings;
    const table = this.#table;
    const waitedMs = (): number => runtime.monotonic() - startedAt;
    if (waitedMs() >= waitMs) throw this.#busy(request, first);
    const ticket = randomToken();
    const queue = new Queue(this.#context, name, first.now);
    const nextPollMs = this.#pacer(queue, ticket);
    const watch = this.#context.wakeups.watch(ticket);
    try {
      for (let view = first; ; ) {
        this.#check(request);
        const hasJoined = await queue.keep(ticket, waitedMs());
        // Either reply shows a release that came before the holder could have found us in the queue.
        if (view.record?.state === 'held') view = await table.markWanted(name, view);
        else if (hasJoined) view = await table.read(name);
        const blockedMs = table.blockedMs(view, ticket);
        if (blockedMs > 0) {
          await this.#sleep(watch, Math.min(blockedMs, nextPollMs(), waitMs - waitedMs()), request);
          [view] = await Promise.all([table.read(name), queue.read()]);
        }
        const result = await table.take(name, leaseMs, view, ticket);
        if (isGrant(result)) {
          // A waiter that let its reservation run out is taken for dead. If it lives, it joins again.
          this.#context.inBackground(queue.remove(ticket, view.record?.token));
          return this.#keeper.adopt(result, ticket);
        }
        view = result;
        if (waitedMs() >= waitMs) throw this.#busy(request, view);
      }
    } catch (error) {
      await queue.remove(ticket);
      await table.decline(name, ticket).catch(() => {
        // The reservation runs out by itself, and the first error says more.
      });
      throw error;
    } finally {
      watch.close();
    }
  }

  #pacer(queue: Queue, ticket: string): () => number {
    const { runtime, store, pollMs } = this.#context.settings;
    if (store.bus) return () => pollMs;
    let last = { position: Number.NaN, at: 0 };
    return () => {
      const position = queue.entries.findIndex((entry) => entry.ticket === ticket);
      if (position !== last.position) last = { position, at: runtime.monotonic() };
      return pollDelayMs(position, runtime.monotonic() - last.at, pollMs);
    };
  }

  async #sleep(watch: Watch, ms: number, request: LockRequest): Promise<void> {
    this.#check(request);
    await abortable(watch.sleep(Math.max(0, ms)), request.signal);
    this.#check(request);
  }

  #isUsable(lease: HeldLease, { signal }: LockRequest): boolean {
    return !lease.loss && !signal?.aborted && !this.#context.closed;
  }

  /** Returns only if another attempt should follow. */
  async #giveBack(lease: HeldLease, request: LockRequest, attempt: number): Promise<void> {
    await lease.release();
    this.#check(request);
    if (attempt === MAX_LATE_GRANTS) throw lease.loss;
  }

  #check({ signal }: LockRequest): void {
    signal?.throwIfAborted();
    if (this.#context.closed) throw new ClosedError('Locks');
  }

  /** A cancelled call goes on in the background, to give back whatever it still gets. */
  #cancellable<T>(call: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    if (!signal) return call;
    return new Promise((resolve, reject) => {
      let timer: Timer | undefined;
      const stopListening = onAbort(signal, () => {
        timer = this.#context.settings.runtime.after(CANCEL_GRACE_MS, () => reject(signal.reason));
      });
      void call.then(resolve, reject).then(() => {
        stopListening();
        timer?.cancel();
      });
    });
  }

  #busy({ name, waitMs }: LockRequest, view: View | undefined): LockBusyError {
    const owner = this.#keeper.leaseOn(name) ? 'This same Locks instance' : view?.record?.owner;
    const message = `Lock ${describe(name)} did not come free within waitMs (${waitMs} ms).`;
    return new LockBusyError(owner ? `${message} ${owner} holds it.` : message, name);
  }
}

function isGrant(result: Grant | View): result is Grant {
  return 'sentAt' in result;
}
