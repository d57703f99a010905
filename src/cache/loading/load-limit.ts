import { Deferred } from '../../common/deferred.ts';
import type { Runtime } from '../../common/runtime.ts';
import { OverloadedError } from '../../errors.ts';

/** A claim on one of a limit's places. */
export interface Ticket {
  /** `undefined` if a place was free. Rejects if none comes free in time. */
  readonly admitted: Promise<void> | undefined;
  /** While it waits, a place of `limit` will do as well. */
  alsoWaitAt(limit: LoadLimit): void;
  /** Ends the wait without taking a place. */
  skipQueue(): void;
  /** Gives back the place, if one was taken. Call it once. */
  readonly finish: () => void;
}

type Taker = (limit: LoadLimit) => void;

const nothing = (): void => undefined;

/** A first-come, first-served limit on loader calls. */
export class LoadLimit {
  readonly #runtime: Runtime;
  readonly #maxWaitMs: number;
  readonly #queue = new Set<Taker>();
  /** Kept while there is a queue: a new iterator would step over every entry deleted so far. */
  #head: Iterator<Taker, undefined> | undefined;
  #free: number;
  #onIdle: (() => void) | undefined;

  constructor(places: number, maxWaitMs: number, runtime: Runtime) {
    this.#free = places;
    this.#maxWaitMs = maxWaitMs;
    this.#runtime = runtime;
  }

  /** The limit for the loads that one running loader waits for: they take turns in its place. */
  nested(): LoadLimit {
    return new LoadLimit(1, this.#maxWaitMs, this.#runtime);
  }

  /** For a nested limit: calls back when its one place is free. */
  onceIdle(callback: () => void): void {
    if (this.#free > 0) callback();
    else this.#onIdle = callback;
  }

  claim(): Ticket {
    if (this.#free === 0) return this.#wait();
    this.#free--;
    return { admitted: undefined, alsoWaitAt: nothing, skipQueue: nothing, finish: () => this.#giveBack() };
  }

  #wait(): Ticket {
    const admitted = new Deferred<void>();
    let queuedAt: LoadLimit[] | undefined = [];
    let placeAt: LoadLimit | undefined;
    const skipQueue = (): void => {
      for (const limit of queuedAt ?? []) limit.#remove(takePlace);
      queuedAt = undefined;
      timer.cancel();
      admitted.resolve();
    };
    const takePlace: Taker = (limit) => {
      placeAt = limit;
      skipQueue();
    };
    const alsoWaitAt = (limit: LoadLimit): void => {
      if (!queuedAt || limit.#queue.has(takePlace)) return;
      if (limit.#free > 0) {
        limit.#free--;
        takePlace(limit);
      } else {
        limit.#queue.add(takePlace);
        queuedAt.push(limit);
      }
    };
    const timer = this.#runtime.after(this.#maxWaitMs, () => {
      admitted.reject(
        new OverloadedError(`A load found no place under maxConcurrentLoads in ${this.#maxWaitMs} ms.`),
      );
      skipQueue();
    });
    alsoWaitAt(this);
    return {
      admitted: admitted.promise,
      alsoWaitAt,
      skipQueue,
      finish: () => {
        if (placeAt) placeAt.#giveBack();
      },
    };
  }

  #remove(taker: Taker): void {
    this.#queue.delete(taker);
    if (this.#queue.size === 0) this.#head = undefined;
  }

  #giveBack(): void {
    if (this.#queue.size > 0) this.#head ??= this.#queue.values();
    const next = this.#head?.next().value;
    if (next) next(this);
    else if (this.#onIdle) this.#onIdle();
    else this.#free++;
  }
}
