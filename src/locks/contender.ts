import { onAbort } from '../common/abort.ts';
import { describe } from '../common/checks.ts';
import { Deferred } from '../common/deferred.ts';
import type { Timer } from '../common/runtime.ts';
import { observeAcquire } from '../diagnostics/locks.ts';
import { aboutKey, LockBusyError } from '../errors.ts';
import type { Context } from './context.ts';
import type { Keeper } from './keeper.ts';
import type { HeldLease } from './lease.ts';
import { FRESH_MS } from './queue-rules.ts';
import { type LockRequest, throwIfCancelled } from './request.ts';
import { checkNotHeldByAlias, holdsNamesake } from './running.ts';
import { isGrant, type View } from './table.ts';
import { Turns } from './turns.ts';
import { type Arrival, Waiter } from './waiter.ts';

/** A lock that this instance holds only briefly passes to its next caller without the store's queue. */
const OWN_HOLDER_WAIT_MS = 5;
/** A cancelled call gets this long to leave the queue first, so that its caller finds nothing reserved. */
const CANCEL_GRACE_MS = 25;
const MAX_LATE_GRANTS = 3;
/** A call that will not wait has no use for its time of arrival. */
const PASSING_BY: Arrival = { startedAt: 0, linedUpMs: 0 };

/** Gets leases for one instance. */
export class Contender {
  readonly #context: Context;
  readonly #keeper: Keeper;
  readonly #turns: Turns;
  #calls = 0;
  #idle: Deferred<void> | undefined;

  constructor(context: Context, keeper: Keeper) {
    this.#context = context;
    this.#keeper = keeper;
    this.#turns = new Turns(context.settings.runtime);
  }

  acquire(request: LockRequest): Promise<HeldLease> {
    const run = (): Promise<HeldLease> => this.#cancellable(this.#acquire(request), request.signal);
    return observeAcquire('acquire', this.#keeper.prefix, request, run);
  }

  tryAcquire(request: LockRequest): Promise<HeldLease | undefined> {
    return observeAcquire('tryAcquire', this.#keeper.prefix, request, () => this.#tryAcquire(request));
  }

  async #tryAcquire(request: LockRequest): Promise<HeldLease | undefined> {
    throwIfCancelled(this.#context, request);
    if (this.#keeper.leaseOn(request.name)?.remainingMs) return undefined;
    return await this.#cancellable(this.#contend({ ...request, waitMs: 0 }, PASSING_BY), request.signal);
  }

  /** Resolves once no call is talking to the store. */
  async idle(): Promise<void> {
    if (this.#calls === 0) return;
    this.#idle ??= new Deferred();
    await this.#idle.promise;
  }

  #acquire(request: LockRequest): Promise<HeldLease> {
    const { name } = request;
    const { settings } = this.#context;
    const startedAt = settings.runtime.monotonic();
    const isAlone = !holdsNamesake(settings, name) && !this.#keeper.leaseOn(name) && this.#turns.take(name);
    const contending = isAlone
      ? this.#contend(request, { startedAt, linedUpMs: 0 })
      : this.#lineUp(request, startedAt);
    return contending as Promise<HeldLease>;
  }

  /** Waits for this instance's other callers of the lock, then contends. */
  async #lineUp(request: LockRequest, startedAt: number): Promise<HeldLease | undefined> {
    const { name, waitMs, signal } = request;
    const { settings } = this.#context;
    throwIfCancelled(this.#context, request);
    if (holdsNamesake(settings, name)) {
      await checkNotHeldByAlias(settings, this.#keeper.table, name);
      throwIfCancelled(this.#context, request);
    }
    const isFirst = this.#turns.take(name);
    if (!isFirst && !(await this.#turns.wait(name, waitMs, signal))) {
      throwIfCancelled(this.#context, request);
      throw this.#busy(request, undefined);
    }
    const linedUpMs = isFirst ? 0 : settings.runtime.monotonic() - startedAt;
    const own = this.#keeper.leaseOn(name);
    if (own && waitMs > 0) await own.freedWithin(OWN_HOLDER_WAIT_MS);
    return await this.#contend(request, { startedAt, linedUpMs });
  }

  /**
   * Gives a valid lease. If the lock stays taken, a passer-by gets `undefined`, and any other call rejects.
   * Those others have the lock's turn, which ends here.
   */
  async #contend(request: LockRequest, arrival: Arrival): Promise<HeldLease | undefined> {
    const context = this.#context;
    const { table } = this.#keeper;
    this.#calls++;
    try {
      for (let attempt = 1; ; attempt++) {
        throwIfCancelled(context, request);
        const known = request.waitMs > FRESH_MS ? table.justReserved(request.name) : undefined;
        let result = await table.take(request.name, request.leaseMs, known);
        if (!isGrant(result)) result = await new Waiter(context, table, request, arrival).wait(result);
        if (!isGrant(result)) {
          if (arrival === PASSING_BY) return undefined;
          throw this.#busy(request, result);
        }
        const lease = this.#keeper.adopt(result);
        if (!lease.loss && !request.signal?.aborted && !context.closed) return lease;
        await lease.release();
        if (attempt < MAX_LATE_GRANTS) continue;
        throwIfCancelled(context, request);
        throw lease.loss;
      }
    } catch (error) {
      throw aboutKey(error, request.name);
    } finally {
      if (arrival !== PASSING_BY) this.#turns.pass(request.name);
      if (--this.#calls === 0) this.#idle?.resolve();
    }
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
