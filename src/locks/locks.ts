import { onAbort } from '../common/abort.ts';
import {
  checkFunction,
  checkInteger,
  checkKey,
  checkOptionNames,
  checkSignal,
  MAX_TTL_MS,
  MAX_WAIT_MS,
} from '../common/checks.ts';
import { keepingAlive } from '../common/keep-alive.ts';
import { ClosedError } from '../errors.ts';
import { Contender } from './contender.ts';
import { Context } from './context.ts';
import { Keeper } from './keeper.ts';
import { lead } from './lead.ts';
import { runOnce } from './once.ts';
import { OnceWaiters } from './once-waiters.ts';
import { checkLeaseMs, checkWaitMs, type LockSettings, lockSettings } from './options.ts';
import type { LockRequest } from './request.ts';
import { checkNotHeld, runLocked } from './running.ts';
import { LockTable } from './table.ts';
import type {
  AcquireOptions,
  Holder,
  LeadOptions,
  Lease,
  LockedWork,
  LocksOptions,
  OnceOptions,
  OnceResult,
  TryAcquireOptions,
} from './types.ts';

const TRY_OPTIONS = ['leaseMs', 'signal'];
const ACQUIRE_OPTIONS = [...TRY_OPTIONS, 'waitMs'];
const ONCE_OPTIONS = [...ACQUIRE_OPTIONS, 'keepMs'];

/**
 * Locks, leaders and run-once jobs. A lock has one valid holder, and each grant has a higher fence than
 * every earlier one. Calls reject with a `StoreError` when the store fails.
 */
export class Locks {
  readonly #settings: LockSettings;
  readonly #context: Context;
  readonly #keeper: Keeper;
  readonly #contender: Contender;
  readonly #onceWaiters: OnceWaiters;
  readonly #campaigns = new Map<AbortController, Promise<unknown>>();
  #closing: Promise<void> | undefined;

  constructor(options: LocksOptions = {}) {
    this.#settings = lockSettings(options);
    this.#context = new Context(this.#settings);
    this.#keeper = new Keeper(this.#context, new LockTable(this.#context));
    this.#contender = new Contender(this.#context, this.#keeper);
    this.#onceWaiters = new OnceWaiters(this.#contender);
  }

  /**
   * Waits for the lock, in arrival order as far as can be told. Rejects with a `LockBusyError` after
   * `waitMs`, and with a `CycleError` inside a callback that holds the same lock.
   */
  acquire(name: string, options?: AcquireOptions): Promise<Lease> {
    try {
      return this.#contender.acquire(this.#waitingRequest(name, options, ACQUIRE_OPTIONS));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Gives `undefined` if the lock is held, or is passing to a waiter. It does not wait, except on a store
   * without a clock, for at most one lease, when the holder seems to have died.
   */
  async tryAcquire(name: string, options?: TryAcquireOptions): Promise<Lease | undefined> {
    return await this.#contender.tryAcquire(this.#request(name, options, TRY_OPTIONS));
  }

  /**
   * Acquires, runs `work` and releases. Rejects with the work's own error, else with a `LeaseLostError` if
   * the lease was lost meanwhile.
   */
  async withLock<T>(name: string, work: LockedWork<T>, options?: AcquireOptions): Promise<T> {
    const request = this.#waitingRequest(name, options, ACQUIRE_OPTIONS);
    checkFunction('work', work);
    return await runLocked(this.#settings, await this.#contender.acquire(request), work);
  }

  /**
   * Runs `work` under the lock, unless it has succeeded under this name in the last `keepMs`. While it runs
   * elsewhere the call waits, and takes over if that run throws or its process dies.
   */
  async once<T>(name: string, work: LockedWork<T>, options: OnceOptions): Promise<OnceResult<T>> {
    const request = this.#waitingRequest(name, options, ONCE_OPTIONS);
    checkFunction('work', work);
    const keepMs = checkInteger('keepMs', options?.keepMs, 1, MAX_TTL_MS);
    const waitMs = options.waitMs ?? Math.max(request.waitMs, Math.min(keepMs, MAX_WAIT_MS));
    return await runOnce(this.#context, this.#onceWaiters, { ...request, waitMs, keepMs }, work);
  }

  /**
   * Campaigns, through outages too, and runs `work` while leader. After a loss it waits for `work` to end
   * and campaigns again. When `work` ends while leader, it resigns and settles as `work` did. When `signal`
   * aborts or the instance closes, it aborts the work's signal, resigns and resolves with `undefined`.
   */
  async lead<T>(name: string, work: LockedWork<T>, options?: LeadOptions): Promise<T | undefined> {
    const { leaseMs, signal } = this.#waitingRequest(name, options, TRY_OPTIONS);
    checkFunction('work', work);
    if (signal?.aborted) return undefined;
    const stop = new AbortController();
    const stopListening = signal && onAbort(signal, () => stop.abort(signal.reason));
    const request = { name, leaseMs, waitMs: Number.POSITIVE_INFINITY, signal: stop.signal };
    // Work that only waits for its signal would let the process exit in the middle of its term.
    const campaign = keepingAlive(
      this.#settings.runtime,
      lead(this.#context, this.#contender, request, work),
    );
    this.#campaigns.set(stop, campaign);
    try {
      return await campaign;
    } finally {
      stopListening?.();
      this.#campaigns.delete(stop);
    }
  }

  /** Who holds the lock, if anybody. For people to read: it may have changed by the time it returns. */
  async holder(name: string): Promise<Holder | undefined> {
    this.#request(name, undefined, TRY_OPTIONS);
    const view = await this.#keeper.table.read(name);
    const { record, now } = view;
    if (!record || record.state === 'free' || this.#keeper.table.blockedMs(name, view) <= 0) return undefined;
    const remainingMs = Math.max(0, Math.min(Math.floor(record.endsAt - now), record.leaseMs));
    return { owner: record.owner, fence: record.fence, remainingMs };
  }

  /**
   * Rejects waiting calls with a `ClosedError`, ends campaigns, aborts the signals of held leases and
   * releases them. Never rejects, and leaves your client open.
   */
  close(): Promise<void> {
    this.#closing ??= keepingAlive(this.#settings.runtime, this.#close());
    return this.#closing;
  }

  async #close(): Promise<void> {
    const context = this.#context;
    context.closed = true;
    for (const stop of this.#campaigns.keys()) stop.abort(new ClosedError('Locks'));
    await Promise.allSettled([
      context.wakeups.close(),
      this.#keeper.close(),
      this.#contender.idle(),
      ...this.#campaigns.values(),
    ]);
    await context.finishChores();
    await this.#keeper.close();
    await context.gateway.drain();
    context.gateway.close();
  }

  #waitingRequest(name: string, options: AcquireOptions | undefined, known: string[]): LockRequest {
    const request = this.#request(name, options, known);
    checkNotHeld(this.#settings, name);
    return request;
  }

  #request(name: string, options: AcquireOptions | undefined, known: string[]): LockRequest {
    if (this.#context.closed) throw new ClosedError('Locks');
    checkKey(name, 'lock name');
    if (options !== undefined) checkOptionNames(options, known);
    checkSignal(options?.signal);
    return {
      name,
      leaseMs: checkLeaseMs(options?.leaseMs, this.#settings.leaseMs),
      waitMs: checkWaitMs(options?.waitMs, this.#settings.waitMs),
      signal: options?.signal,
    };
  }
}
