import type { Reporter } from '../common/reporter.ts';
import type { Runtime, Timer } from '../common/runtime.ts';
import type { Context } from './context.ts';
import { HeldLease, type LeaseHome } from './lease.ts';
import { NameMap } from './name-map.ts';
import type { Grant, LockTable } from './table.ts';

/** Holds an instance's leases, and tends them all on one timer. */
export class Keeper implements LeaseHome {
  readonly prefix: string;
  readonly runtime: Runtime;
  readonly reporter: Reporter;
  readonly table: LockTable;
  readonly #leases = new NameMap<HeldLease>();
  #timer: Timer | undefined;
  #timerAt = Number.POSITIVE_INFINITY;

  constructor(context: Context, table: LockTable) {
    this.prefix = context.settings.prefix;
    this.runtime = context.settings.runtime;
    this.reporter = context.settings.reporter;
    this.table = table;
  }

  /** This instance's lease on a lock, until it is lost or its release has ended. */
  leaseOn(name: string): HeldLease | undefined {
    return this.#leases.entries.get(name);
  }

  /** The lease is already lost if the grant took too long to arrive. */
  adopt(grant: Grant): HeldLease {
    const lease = new HeldLease(this, grant);
    if (lease.remainingMs === 0) return lease;
    const earlier = this.#leases.entries.get(lease.name);
    this.#leases.entries.set(lease.name, lease);
    this.#tendBy(grant.sentAt + grant.record.leaseMs / 3);
    if (earlier?.remainingMs) earlier.lose('the store has granted the lock again');
    return lease;
  }

  forget(lease: HeldLease): void {
    if (this.#leases.entries.get(lease.name) === lease) this.#leases.delete(lease.name);
  }

  tendWithin(ms: number): void {
    this.#tendBy(this.runtime.monotonic() + ms);
  }

  async close(): Promise<void> {
    this.#timer?.cancel();
    await Promise.all(
      [...this.#leases.entries.values()].map((lease) => lease.revoke('its Locks was closed')),
    );
  }

  #tendBy(time: number): void {
    if (time >= this.#timerAt) return;
    this.#timer?.cancel();
    this.#timerAt = time;
    const ms = Math.max(1, Math.floor(time - this.runtime.monotonic()));
    this.#timer = this.runtime.inBackground(ms, () => this.#tendAll());
  }

  #tendAll(): void {
    this.#timerAt = Number.POSITIVE_INFINITY;
    let nextMs = Number.POSITIVE_INFINITY;
    for (const lease of this.#leases.entries.values()) nextMs = Math.min(nextMs, lease.tend());
    this.tendWithin(nextMs);
  }
}
