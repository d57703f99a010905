import type { Lease } from '../../src/index.ts';
import type { Fault, SimulatedProcess, World } from './harness/index.ts';

/** One lease as its holder experienced it, in true time. */
interface Tenure {
  readonly process: SimulatedProcess;
  readonly name: string;
  readonly fence: number;
  readonly askedAt: number;
  readonly from: number;
  /** How far `remainingMs` has promised. */
  promisedUntil: number;
  /** Its signal aborted, its work ended or its process crashed. */
  endedAt: number;
}

/** Judges leases only by what their holders were told. It never looks into the store. */
export class Ledger {
  readonly tenures: Tenure[] = [];
  readonly #world: World;
  readonly #dataLosses: number[] = [];
  /** Processes whose timers ran late, so that their signals may have too. */
  readonly #delayed = new Set<SimulatedProcess | undefined>();

  constructor(world: World) {
    this.#world = world;
  }

  note({ kind, process }: Fault): void {
    const { now } = this.#world;
    if (kind === 'flush' || kind === 'restart') this.#dataLosses.push(now);
    if (kind === 'pause' || kind === 'suspend') this.#delayed.add(process);
    for (const tenure of this.tenures) {
      if (kind === 'crash' && tenure.process === process) tenure.endedAt = Math.min(tenure.endedAt, now);
    }
  }

  /** Works under the lease for `ms`, looking at it every `stepMs`. False if it stopped early because the lease was lost. */
  async work(
    process: SimulatedProcess,
    lease: Lease,
    askedAt: number,
    ms: number,
    stepMs = 25,
  ): Promise<boolean> {
    const world = this.#world;
    const { name, fence } = lease;
    const from = world.now;
    const tenure = { process, name, fence, askedAt, from, promisedUntil: from, endedAt: Infinity };
    const end = () => {
      tenure.endedAt = Math.min(tenure.endedAt, world.now);
    };
    this.tenures.push(tenure);
    world.trace(process.name, 'holds', name, fence);
    if (lease.remainingMs === 0) world.fail('valid grant', `${process.name} got ${name} already expired`);
    lease.signal.addEventListener('abort', end);
    while (lease.remainingMs > 0) {
      tenure.promisedUntil = Math.max(tenure.promisedUntil, world.now + lease.remainingMs);
      if (world.now >= from + ms) break;
      await process.sleep(Math.min(stepMs, from + ms - world.now + 0.001));
    }
    end();
    return lease.remainingMs > 0;
  }

  check(): void {
    this.tenures.forEach((later, index) => {
      for (const earlier of this.tenures.slice(0, index)) {
        if (earlier.name === later.name) this.#checkPair(earlier, later);
      }
    });
  }

  #checkPair(earlier: Tenure, later: Tenure): void {
    const world = this.#world;
    const describe = () =>
      [earlier, later].map((t) => `${t.process.name} got ${t.name} #${t.fence} at ${t.from}`).join(', then ');
    const firstAskedAt = Math.min(earlier.askedAt, later.askedAt);
    // A store that loses writes may grant a lock twice. The fences must still tell the grants apart.
    if (this.#dataLosses.some((at) => firstAskedAt <= at && at <= later.from)) {
      const isOrdered =
        earlier.from < later.askedAt ? earlier.fence < later.fence : earlier.fence !== later.fence;
      if (!isOrdered) world.fail('rising fence', describe());
      return;
    }
    if (later.fence <= earlier.fence) world.fail('rising fence', describe());
    if (later.from < Math.min(earlier.promisedUntil, earlier.endedAt)) world.fail('one holder', describe());
    else if (later.from < earlier.endedAt && !this.#delayed.has(earlier.process)) {
      world.fail('timely signal', describe());
    }
  }
}
