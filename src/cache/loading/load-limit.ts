import { Deferred } from '../../common/deferred.ts';
import type { Runtime } from '../../common/runtime.ts';
import { OverloadedError } from '../../errors.ts';

/** A claim on one of a limit's places. */
export interface Ticket {
  /** `undefined` if a place was free. Rejects if none comes free in time. */
  readonly admitted: Promise<void> | undefined;
  /** Ends the wait without taking a place. */
  skipQueue(): void;
  /** Gives back the place, if one was taken. Call it once. */
  finish(): void;
}

/** A first-come, first-served limit on loader calls. */
export class LoadLimit {
  readonly #runtime: Runtime;
  readonly #maxWaitMs: number;
  readonly #queue = new Set<() => void>();
  /** Kept while there is a queue: a new iterator would step over every entry deleted so far. */
  #head: Iterator<() => void, undefined> | undefined;
  #free: number;

  constructor(places: number, maxWaitMs: number, runtime: Runtime) {
    this.#free = places;
    this.#maxWaitMs = maxWaitMs;
    this.#runtime = runtime;
  }

  /** The limit for the loads that one running loader asks for: they take turns in its place. */
  nested(): LoadLimit {
    return new LoadLimit(1, this.#maxWaitMs, this.#runtime);
  }

  claim(): Ticket {
    if (this.#free === 0) return this.#wait();
    this.#free--;
    return { admitted: undefined, skipQueue: () => undefined, finish: () => this.#giveBack() };
  }

  #wait(): Ticket {
    const admitted = new Deferred<void>();
    let hasPlace = false;
    const leaveQueue = (): void => {
      this.#queue.delete(takePlace);
      if (this.#queue.size === 0) this.#head = undefined;
      timer.cancel();
      admitted.resolve();
    };
    const takePlace = (): void => {
      hasPlace = true;
      leaveQueue();
    };
    const timer = this.#runtime.after(this.#maxWaitMs, () => {
      admitted.reject(
        new OverloadedError(`A load found no place under maxConcurrentLoads in ${this.#maxWaitMs} ms.`),
      );
      leaveQueue();
    });
    this.#queue.add(takePlace);
    return { admitted: admitted.promise, skipQueue: leaveQueue, finish: () => hasPlace && this.#giveBack() };
  }

  #giveBack(): void {
    if (this.#queue.size > 0) this.#head ??= this.#queue.values();
    const next = this.#head?.next().value;
    if (next) next();
    else this.#free++;
  }
}
