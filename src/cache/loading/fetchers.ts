import { describe } from '../../common/checks.ts';
import { Deferred } from '../../common/deferred.ts';
import type { Runtime } from '../../common/runtime.ts';
import { ArgumentError } from '../../errors.ts';
import type { BatchLoader, Loader } from '../types.ts';
import type { Load } from './load.ts';
import { type CallOwner, LoaderCall } from './loader-call.ts';

/** How a read gets at its caller's loader. */
export interface Fetcher {
  /** The value, or a promise of it. Once that has settled, end `load.call`. */
  fetch(load: Load): unknown;
  /** The read of `key` needs no load for now: it has ended, or waits for somebody else. */
  pause(key: string): void;
}

export class SingleFetcher implements Fetcher {
  readonly #owner: CallOwner;
  readonly #loader: Loader<unknown>;

  constructor(owner: CallOwner, loader: Loader<unknown>) {
    this.#owner = owner;
    this.#loader = loader;
  }

  fetch(load: Load): unknown {
    return new LoaderCall(this.#owner, [load]).start(this.#loader);
  }

  pause(): void {
    // No other key waits for this one.
  }
}

/**
 * Gathers the loads of one `getMany` into calls of its loader. The first call goes out once every key has
 * either asked for a load or paused, so it never waits on another's load and overlapping batches cannot hang.
 */
export class BatchFetcher implements Fetcher {
  readonly #owner: CallOwner;
  readonly #loader: BatchLoader<unknown>;
  readonly #runtime: Runtime;
  readonly #undecided = new Set<string>();
  #allExpected = false;
  #gathered:
    | { readonly loads: Load[]; readonly due: Deferred<void>; readonly values: Promise<Values> }
    | undefined;

  constructor(owner: CallOwner, loader: BatchLoader<unknown>, runtime: Runtime) {
    this.#owner = owner;
    this.#loader = loader;
    this.#runtime = runtime;
  }

  /** The key may yet need a load. */
  expect(key: string): void {
    this.#undecided.add(key);
  }

  expectNoMore(): void {
    this.#allExpected = true;
    this.#dispatchIfDue();
  }

  async fetch(load: Load): Promise<unknown> {
    if (!this.#gathered) {
      const loads: Load[] = [];
      const due = new Deferred<void>();
      this.#gathered = { loads, due, values: due.promise.then(() => this.#call(loads)) };
    }
    const { loads, values } = this.#gathered;
    loads.push(load);
    this.pause(load.key);
    return (await values).get(load.key);
  }

  pause(key: string): void {
    this.#undecided.delete(key);
    this.#dispatchIfDue();
  }

  #dispatchIfDue(): void {
    const gathered = this.#gathered;
    if (!gathered || !this.#allExpected || this.#undecided.size > 0) return;
    this.#runtime.endOfTick(gathered.due.resolve);
  }

  async #call(loads: readonly Load[]): Promise<Values> {
    this.#gathered = undefined;
    const keys = loads.map((load) => load.key);
    const call = new LoaderCall(this.#owner, loads);
    return checkValues(await call.start((context) => this.#loader(keys, context)));
  }
}

type Values = ReadonlyMap<string, unknown>;

/** A map keyed by numbers would look like "no rows", and that would be cached. */
function checkValues(values: unknown): Values {
  if (Object.prototype.toString.call(values) !== '[object Map]') {
    throw new ArgumentError(
      `The loader of getMany must return a Map of keys to values; got ${describe(values)}.`,
    );
  }
  for (const key of (values as Values).keys()) {
    if (typeof key === 'string') continue;
    throw new ArgumentError(
      `The loader of getMany must key its Map by the strings it was given; got ${describe(key)}.`,
    );
  }
  return values as Values;
}
