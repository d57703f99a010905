import type { Reporter } from '../common/reporter.ts';
import type { Runtime, Timer } from '../common/runtime.ts';
import type { HeldLease, LeaseHome } from './lease.ts';
import { NameMap } from './name-map.ts';
import type { LockSettings } from './options.ts';
import type { LockTable } from './table.ts';

/** Leases that are all tended on one timer. */
export class Round implements LeaseHome {
  readonly prefix: string;
  readonly runtime: Runtime;
  readonly reporter: Reporter;
  readonly table: LockTable;
  readonly #leases = new NameMap<HeldLease>();
  #timer: Timer | undefined;
  #timerAt = Number.POSITIVE_INFINITY;

  constructor({ prefix, runtime, reporter }: LockSettings, table: LockTable) {
    this.prefix = prefix;
    this.runtime = runtime;
    this.reporter = reporter;
    this.table = table;
  }

  leaseOn(name: string): HeldLease | undefined {
    return this.#leases.entries.get(name);
  }

  /** `dueAt` is on the monotonic clock. */
  add(lease: HeldLease, dueAt: number): void {
    this.#leases.entries.set(lease.name, lease);
    this.#tendBy(dueAt);
  }

  forget(lease: HeldLease): void {
    if (this.leaseOn(lease.name) === lease) this.#leases.delete(lease.name);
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
