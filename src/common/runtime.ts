import { outsideRequests } from './outside-requests.ts';

export interface Timer {
  cancel(): void;
}

/** A process's clocks, timers and dice. The simulation gives each simulated process its own. */
export interface Runtime {
  /** Milliseconds on a clock that never steps, but stands still while the machine sleeps. */
  monotonic(): number;
  /** Milliseconds on a clock that may step, but runs on while the machine sleeps. */
  wall(): number;
  random(): number;
  /** A timer that keeps the process alive, for a call that somebody awaits. */
  after(ms: number, callback: () => void): Timer;
  /** A timer that lets the process exit, and belongs to no request. */
  inBackground(ms: number, callback: () => void): Timer;
  /** Runs once the promise callbacks that are now due have run. */
  endOfTick(callback: () => void): void;
  /** Runs once the I/O that is now ready has been handled. */
  afterIo(callback: () => void): void;
}

const cancellable = (timeout: NodeJS.Timeout): Timer => ({ cancel: () => clearTimeout(timeout) });

// The globals are looked up at each call, so that fake timers work whenever they are installed.
export const systemRuntime: Runtime = {
  monotonic: () => performance.now(),
  wall: () => Date.now(),
  random: () => Math.random(),
  after: (ms, callback) => cancellable(setTimeout(callback, ms)),
  inBackground: (ms, callback) => cancellable(outsideRequests(() => setTimeout(callback, ms)).unref()),
  endOfTick: (callback) => process.nextTick(callback),
  afterIo: (callback) => void setImmediate(callback),
};

/** The key under which the options of a class may carry another runtime. Not public. */
export const RUNTIME: unique symbol = Symbol('runtime');

export function runtimeOf(options: object): Runtime {
  return (options as { [RUNTIME]?: Runtime })[RUNTIME] ?? systemRuntime;
}

/** Rounded down, and never negative. The small addend absorbs floating-point dust. */
export function wholeMs(ms: number): number {
  return Math.max(0, Math.floor(ms + 0.001));
}

export function sleep(runtime: Runtime, ms: number): Promise<void> {
  return new Promise((resolve) => runtime.after(ms, resolve));
}
