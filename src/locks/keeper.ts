import type { Context } from './context.ts';
import { HeldLease } from './lease.ts';
import type { LockSettings } from './options.ts';
import { Round } from './round.ts';
import type { Grant, LockTable } from './table.ts';

/** Holds an instance's leases. */
export class Keeper {
  readonly prefix: string;
  readonly table: LockTable;
  readonly #settings: LockSettings;
  /** One for each doubling of `leaseMs`, so that a short lease's frequent renewals visit no long ones. */
  readonly #rounds = new Map<number, Round>();

  constructor({ settings }: Context, table: LockTable) {
    this.prefix = settings.prefix;
    this.table = table;
    this.#settings = settings;
  }

  /** This instance's lease on a lock, until it is lost or its release has ended. */
  leaseOn(name: string): HeldLease | undefined {
    for (const round of this.#rounds.values()) {
      const lease = round.leaseOn(name);
      if (lease) return lease;
    }
    return undefined;
  }

  /** The lease is already lost if the grant took too long to arrive. */
  adopt(grant: Grant): HeldLease {
    const { leaseMs } = grant.record;
    const round = this.#roundFor(leaseMs);
    const lease = new HeldLease(round, grant);
    if (lease.remainingMs === 0) return lease;
    const earlier = this.leaseOn(lease.name);
    if (earlier) for (const each of this.#rounds.values()) each.forget(earlier);
    round.add(lease, grant.sentAt + leaseMs / 3);
    if (earlier?.remainingMs) earlier.lose('the store has granted the lock again');
    return lease;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#rounds.values()].map((round) => round.close()));
  }

  #roundFor(leaseMs: number): Round {
    const magnitude = Math.clz32(leaseMs);
    let round = this.#rounds.get(magnitude);
    if (!round) {
      round = new Round(this.#settings, this.table);
      this.#rounds.set(magnitude, round);
    }
    return round;
  }
}
