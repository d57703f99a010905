import { formatWithOptions } from 'node:util';
import { createRandom, type Random } from '../../support/seed.ts';
import { healthyNetwork, type Network } from './link.ts';
import { type ClockSettings, SimulatedProcess } from './process.ts';
import { Scheduler } from './scheduler.ts';
import { Server } from './server.ts';
import { Shards } from './shards.ts';
import { defaultVariant, type Variant } from './store.ts';

export interface Violation {
  /** The promise that was broken, such as "no stale read". */
  readonly promise: string;
  readonly detail: string;
}

/** Everything in one run: time, dice, the server, the network and the processes. */
export class World {
  readonly seed: number;
  readonly random: Random;
  readonly scheduler = new Scheduler();
  readonly server = new Server(this);
  readonly shards = new Shards(this);
  readonly processes: SimulatedProcess[] = [];
  readonly violations: Violation[] = [];
  readonly tracing = Boolean(process.env.LEASEKIT_TRACE);
  /** Set it before the first `spawn`. */
  variant: Variant = { ...defaultVariant };
  network: Network = { ...healthyNetwork };
  /** Reads and swaps sent so far. */
  requests = 0;

  constructor(seed: number) {
    this.seed = seed;
    this.random = createRandom(seed);
  }

  /** True time in milliseconds since the start: the time line of histories. */
  get now(): number {
    return this.scheduler.now;
  }

  /** Without `clock`, the process's clocks are exact. */
  spawn(clock: ClockSettings = {}): SimulatedProcess {
    const process = new SimulatedProcess(this, `p${this.processes.length}`, clock);
    this.processes.push(process);
    return process;
  }

  /** A wall clock up to an hour off, and up to a millisecond a second of drift. */
  badClock(): ClockSettings {
    return { skewMs: this.random.int(-3_600_000, 3_600_000), drift: this.random.int(-1000, 1000) / 1e6 };
  }

  /** For code outside any process. Code inside one uses that process's `sleep`. */
  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.scheduler.after(ms, resolve));
  }

  fail(promise: string, detail: string): void {
    this.trace('BROKEN', promise, detail);
    this.violations.push({ promise, detail });
  }

  /** Call it once everything in the process has been closed and its last requests have ended. */
  checkNothingLeft({ name, timers, link }: SimulatedProcess): void {
    const left = { ...timers, subscriptions: link.openSubscriptions };
    if (Object.values(left).some(Boolean)) this.fail('clean close', `${name} has ${JSON.stringify(left)}`);
  }

  trace(...parts: unknown[]): void {
    if (!this.tracing) return;
    const style = { depth: 5, breakLength: Number.POSITIVE_INFINITY, compact: true };
    process.stderr.write(`${this.now.toFixed(2).padStart(9)} ${formatWithOptions(style, ...parts)}\n`);
  }
}
