import { describe } from '../common/checks.ts';
import type { Reporter } from '../common/reporter.ts';
import type { Runtime } from '../common/runtime.ts';
import { publishLease } from '../diagnostics/locks.ts';
import { LeaseLostError } from '../errors.ts';
import { marginMs } from './rules.ts';
import type { Grant, LockTable } from './table.ts';
import type { Lease } from './types.ts';

const MAX_RETRY_MS = 250;
const MAX_WIND_DOWN_MS = 1000;

/** What a lease needs from the round that tends it. */
export interface LeaseHome {
  readonly prefix: string;
  readonly runtime: Runtime;
  readonly reporter: Reporter;
  readonly table: LockTable;
  /** Calls `tend` on every lease within `ms`. */
  tendWithin(ms: number): void;
  forget(lease: HeldLease): void;
}

/** A lease has no timer of its own, and no `AbortController` until its signal is asked for. */
export class HeldLease implements Lease {
  readonly name: string;
  readonly fence: number;
  /** Set once the lease is lost. */
  loss: LeaseLostError | undefined;
  /** A callback of ours runs under this lease, and will release it. */
  isWorking = false;
  readonly #home: LeaseHome;
  readonly #grantedAt: number;
  #grant: Grant;
  #controller: AbortController | undefined;
  #release: Promise<boolean> | undefined;
  #onFreed: Set<() => void> | undefined;
  #isRenewing = false;
  #isRevoked = false;
  #retryAt = Number.NEGATIVE_INFINITY;
  #renewalFailure: unknown;

  constructor(home: LeaseHome, grant: Grant) {
    this.name = grant.name;
    this.fence = grant.record.fence;
    this.#home = home;
    this.#grantedAt = grant.sentAt;
    this.#grant = grant;
  }

  /** Names this grant in the lock's record. */
  get token(): string {
    return this.#grant.record.token;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.remainingMs === 0 && this.loss) this.#controller.abort(this.loss);
    return this.#controller.signal;
  }

  get remainingMs(): number {
    if (this.loss || this.#release) return 0;
    const { leaseMs } = this.#grant.record;
    const leftMs = Math.floor(leaseMs - marginMs(leaseMs) - this.#elapsedMs());
    if (leftMs > 0) return leftMs;
    this.lose('it was not renewed in time', this.#renewalFailure);
    return 0;
  }

  release(): Promise<boolean> {
    this.#release ??= this.#free();
    return this.#release;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.release();
  }

  /** Renews if that is due. Gives the time until it next needs tending. */
  tend(): number {
    const leftMs = this.remainingMs;
    if (leftMs === 0) return Number.POSITIVE_INFINITY;
    if (this.#isRenewing) return leftMs;
    const { leaseMs } = this.#grant.record;
    const dueMs = Math.max(leaseMs / 3 - this.#elapsedMs(), this.#retryAt - this.#home.runtime.monotonic());
    // Renewing a little early gathers leases into one batch, and keeps the rounds of tending few.
    if (dueMs > Math.min(leaseMs / 30, MAX_RETRY_MS / 2)) return Math.min(dueMs, leftMs);
    void this.#renew();
    return leftMs;
  }

  lose(why: string, cause?: unknown, abortReason?: unknown): void {
    if (this.loss) return;
    const message = `The lease on lock ${describe(this.name)} was lost: ${why}.`;
    this.loss = new LeaseLostError(message, { key: this.name, cause });
    this.#home.forget(this);
    if (abortReason !== undefined) this.#controller ??= new AbortController();
    this.#controller?.abort(abortReason ?? this.loss);
    if (!this.#isRevoked) publishLease('loss', this.#home, this, this.#grantedAt);
  }

  /** Takes the lease from its user. Running work first gets a moment to stop, so that it overlaps no other. */
  async revoke(why: string, abortReason?: unknown): Promise<void> {
    const windDownMs = Math.min(marginMs(this.#grant.record.leaseMs), MAX_WIND_DOWN_MS);
    this.#isRevoked = !this.#release;
    if (!this.#release) this.lose(why, undefined, abortReason);
    if (this.isWorking) await this.freedWithin(windDownMs);
    await this.release();
  }

  /** Resolves when a release has ended, or after `ms`. */
  freedWithin(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const end = (): void => {
        timer.cancel();
        this.#onFreed?.delete(end);
        resolve();
      };
      const timer = this.#home.runtime.after(ms, end);
      // A promise would keep every caller that gave up, for as long as the lock is held.
      if (this.#release) void this.#release.then(end);
      else this.#onFreed = (this.#onFreed ?? new Set<() => void>()).add(end);
    });
  }

  /** The monotonic clock stands still while the machine sleeps, and the wall clock may be set back. */
  #elapsedMs(): number {
    const { runtime } = this.#home;
    return Math.max(runtime.monotonic() - this.#grant.sentAt, runtime.wall() - this.#grant.sentAtWall);
  }

  async #renew(): Promise<void> {
    const { table, runtime, reporter } = this.#home;
    const { leaseMs } = this.#grant.record;
    const isLive = (): boolean => this.remainingMs > 0;
    this.#isRenewing = true;
    try {
      const grant = await table.renew(this.#grant, isLive);
      if (!isLive()) return;
      if (!grant) return this.lose('the store no longer shows it');
      this.#grant = grant;
      this.#renewalFailure = undefined;
    } catch (error) {
      if (!isLive()) return;
      this.#renewalFailure = error;
      this.#retryAt = runtime.monotonic() + Math.min(leaseMs / 10, MAX_RETRY_MS);
      reporter.report(error);
    }
    this.#isRenewing = false;
    this.#home.tendWithin(this.tend());
  }

  async #free(): Promise<boolean> {
    const wasLive = this.remainingMs > 0;
    try {
      const wasOurs = await this.#home.table.release(this.#grant);
      if (!wasOurs) this.lose('the store no longer shows it');
      return wasLive && wasOurs;
    } catch (error) {
      this.#home.reporter.report(error);
      return false;
    } finally {
      this.#home.forget(this);
      for (const end of this.#onFreed ?? []) end();
      publishLease('release', this.#home, this, this.#grantedAt);
    }
  }
}
