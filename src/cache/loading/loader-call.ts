import { CallChain } from '../../common/call-chain.ts';
import { observedLoader } from '../../diagnostics/cache.ts';
import { loadChannel } from '../../diagnostics/channels.ts';
import type { Counters } from '../parts.ts';
import type { LoadContext } from '../types.ts';
import type { Load } from './load.ts';
import { Context } from './load-context.ts';
import type { LoadLimit, Ticket } from './load-limit.ts';

/** What the loader calls of one cache share. It also tells one cache's calls from another's. */
export interface CallOwner {
  readonly limit: LoadLimit | undefined;
  readonly counters: Counters;
  readonly prefix: string;
}

const chain = new CallChain<LoaderCall>();
const NO_LOADS: readonly Load[] = [];

/** One call of a user's loader, for one load or a batch of them. */
export class LoaderCall {
  readonly owner: CallOwner;
  /** Empty once the call has ended, so that a socket or timer made inside it retains nothing. */
  loads: readonly Load[];
  /** The loads that reads inside this call are waiting for. */
  awaited: Set<Load> | undefined;
  #parent: LoaderCall | undefined;
  #abort: AbortController | undefined;
  #ticket: Ticket | undefined;
  #nestedLimit: LoadLimit | undefined;
  #entered = false;

  /** The running loader call that the present code is inside of. */
  static current(): LoaderCall | undefined {
    const call = chain.current();
    return call?.loads.length ? call : undefined;
  }

  /** The innermost running call around the present code whose owner passes `test`. */
  static around(test: (owner: CallOwner) => boolean): LoaderCall | undefined {
    let call = LoaderCall.current();
    while (call && !test(call.owner)) call = call.#parent;
    return call;
  }

  constructor(owner: CallOwner, loads: readonly Load[]) {
    this.owner = owner;
    this.loads = loads;
    // A batch may start with a background refresh, which has none.
    this.#parent = loads.find((load) => load.parent)?.parent;
    for (const load of loads) load.call = this;
  }

  get parent(): LoaderCall | undefined {
    return this.#parent;
  }

  get signal(): AbortSignal {
    this.#abort ??= new AbortController();
    return this.#abort.signal;
  }

  /** Calls the loader once there is a place for it. Call `end` when the result has settled. */
  start<T>(loader: (context: LoadContext) => T | PromiseLike<T>): T | PromiseLike<T> {
    this.#ticket = (this.#placeOf(this.#parent) ?? this.owner.limit)?.claim();
    if (!this.#ticket?.admitted) return this.#enter(loader);
    for (const load of this.loads) for (const joiner of load.earlyJoiners ?? []) this.borrowPlace(joiner);
    return this.#ticket.admitted.then(() => this.#enter(loader));
  }

  /** Each load of a batch calls it; the first ends the call. */
  end(): void {
    if (this.loads === NO_LOADS) return;
    if (this.#entered) chain.leave();
    // A load that it gave up on may still run in its place.
    if (this.#ticket && this.#nestedLimit) this.#nestedLimit.onceIdle(this.#ticket.finish);
    else this.#ticket?.finish();
    this.loads = NO_LOADS;
    this.awaited = this.#parent = this.#ticket = undefined;
  }

  /** `joiner` waits for this call, which may therefore run in its place. */
  borrowPlace(joiner: LoaderCall): void {
    const place = this.#placeOf(joiner);
    if (place) this.#ticket?.alsoWaitAt(place);
  }

  abortIfAbandoned(reason: unknown): void {
    if (this.loads.length === 0 || !this.#isAbandoned()) return;
    this.#abort ??= new AbortController();
    this.#abort.abort(reason);
    this.#ticket?.skipQueue();
  }

  #isAbandoned(): boolean {
    // An aborted batch lets go of its loads one by one from the front, and asks each time.
    return !this.loads.findLast((load) => !load.abandoned);
  }

  #enter<T>(loader: (context: LoadContext) => T | PromiseLike<T>): T | PromiseLike<T> {
    const abandoned = this.loads[0]?.abandoned;
    if (abandoned && this.#isAbandoned()) throw abandoned.reason;
    this.owner.counters.loads++;
    this.#entered = true;
    const called = loadChannel.hasSubscribers
      ? observedLoader(this.owner.prefix, this.loads, loader)
      : loader;
    return chain.enter(this, called, new Context(this));
  }

  /** The place that `waiting`, or a call around it, holds. A load that only queued behind it would never start. */
  #placeOf(waiting: LoaderCall | undefined): LoadLimit | undefined {
    const { limit } = this.owner;
    for (let outer = waiting; limit && outer; outer = outer.#parent) {
      if (outer.owner !== this.owner || outer.loads.length === 0) continue;
      outer.#nestedLimit ??= limit.nested();
      return outer.#nestedLimit;
    }
    return undefined;
  }
}
