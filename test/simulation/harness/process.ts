import { RUNTIME, type Runtime, type Timer } from '../../../src/common/runtime.ts';
import type { Store } from '../../../src/store/contract.ts';
import { Link } from './link.ts';
import { EPOCH_MS } from './server.ts';
import { connect } from './store.ts';
import type { World } from './world.ts';

export interface ClockSettings {
  /** How far the wall clock is ahead of true time. */
  skewMs?: number;
  /** How much faster than true time both clocks run: 0.001 is a millisecond a second. */
  drift?: number;
}

/** One simulated Node process, with its own clocks, timers and link to the server. */
export class SimulatedProcess {
  readonly name: string;
  readonly link: Link;
  readonly store: Store;
  readonly runtime: Runtime;
  crashed = false;
  /** Keeps a crashed process's objects from the garbage collector, whose finalizers would act in its name. */
  readonly heap: object[] = [];
  /** Timers of the code under test that have neither fired nor been cancelled. */
  readonly timers = { awaited: 0, background: 0 };
  readonly #world: World;
  readonly #rate: number;
  readonly #bootMs: number;
  #skewMs: number;
  #sleptMs = 0;
  #held: (() => void)[] | undefined;

  constructor(world: World, name: string, { skewMs = 0, drift = 0 }: ClockSettings) {
    const { scheduler, random } = world;
    this.#world = world;
    this.name = name;
    this.#skewMs = skewMs;
    this.#rate = 1 + drift;
    this.#bootMs = random.int(0, 1) * random.int(0, 1e6) - scheduler.now * this.#rate;
    this.runtime = {
      monotonic: () => this.#bootMs + (scheduler.now - this.#sleptMs) * this.#rate,
      wall: () => Math.floor(EPOCH_MS + this.#skewMs + scheduler.now * this.#rate),
      random: random.next,
      after: (ms, callback) => this.#startTimer('awaited', ms, callback),
      inBackground: (ms, callback) => this.#startTimer('background', ms, callback),
      endOfTick: (callback) => scheduler.next(() => this.deliver(callback)),
      afterIo: (callback) => void scheduler.after(0, () => this.deliver(callback)),
    };
    this.link = new Link(world, this);
    this.store = connect(world, this);
  }

  get paused(): boolean {
    return this.#held !== undefined;
  }

  /** The options that put a leasekit class inside this process. */
  options<T extends object>(options: T) {
    return { store: this.store, ...options, [RUNTIME]: this.runtime };
  }

  /** Runs `callback` now, or when the pause ends, or never after a crash. */
  deliver(callback: () => void): void {
    if (this.crashed) return;
    if (this.#held) this.#held.push(callback);
    else callback();
  }

  /** For the scenario's own code in this process: `ms` of true time, longer if paused, endless if crashed. */
  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.#world.scheduler.after(ms, () => this.deliver(resolve)));
  }

  /** SIGSTOP or a blocked event loop. What falls due meanwhile is delivered afterwards, in any order. */
  pause(ms: number): void {
    if (this.#held) throw new Error(`${this.name} is already paused`);
    const { scheduler, random } = this.#world;
    const held: (() => void)[] = [];
    this.#held = held;
    scheduler.after(ms, () => {
      this.#held = undefined;
      while (held.length > 0) {
        const [callback] = held.splice(random.int(0, held.length - 1), 1);
        scheduler.after(0, () => this.deliver(callback));
      }
    });
  }

  /** The machine sleeps: a pause that only the wall clock notices. */
  suspend(ms: number): void {
    this.pause(ms);
    this.#sleptMs += ms;
  }

  stepWallClock(ms: number): void {
    this.#skewMs += ms;
  }

  /** Nothing of this process runs again. Requests that it has sent still arrive. */
  crash(): void {
    this.crashed = true;
  }

  #startTimer(kind: 'awaited' | 'background', ms: number, callback: () => void): Timer {
    const { scheduler, random } = this.#world;
    // As in Node, a delay out of range is 1 ms, and a timer may fire a fraction early.
    const dueAt = this.runtime.monotonic() + (ms >= 1 && ms < 2 ** 31 ? ms : 1) + random.next() - 0.3;
    const leftMs = () => (dueAt - this.runtime.monotonic()) / this.#rate;
    let live = true;
    const cancel = () => {
      if (live) this.timers[kind]--;
      live = false;
      task.cancel();
    };
    const fire = () => {
      if (!live) return;
      if (leftMs() > 0.001) task = arm();
      else {
        cancel();
        callback();
      }
    };
    const arm = () => scheduler.after(leftMs(), () => this.deliver(fire));
    let task = arm();
    this.timers[kind]++;
    return { cancel };
  }
}
