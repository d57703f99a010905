import type { Runtime, Timer } from '../common/runtime.ts';
import { messageOf, StoreError } from '../errors.ts';
import type { Store } from './contract.ts';

const PROBE_INTERVAL_MS = 100;
/** A blocked event loop, which may not even have sent the request, uses up only one slice of a deadline. */
const DEADLINE_SLICES = 4;

export interface BreakerSettings {
  readonly store: Store;
  readonly runtime: Runtime;
  readonly storeTimeoutMs: number;
}

/** One call to the store, and where its outcome goes. Exactly one of `succeed` and `fail` is called. */
export interface StoreCall<T> {
  /** The record to ask for, after a time-out, to learn whether the same node is back. */
  readonly name: string;
  /** Nobody awaits it, so its deadline does not keep the process alive. */
  readonly background?: boolean;
  send(): Promise<T>;
  succeed(reply: T): void;
  fail(error: StoreError): void;
}

/** Gives each store call a deadline. After a time-out, calls fail at once until the store answers again. */
export class Breaker {
  readonly #settings: BreakerSettings;
  #outage: StoreError | undefined;
  #probeTimer: Timer | undefined;
  #probing = false;
  #closed = false;

  constructor(settings: BreakerSettings) {
    this.#settings = settings;
  }

  get isOpen(): boolean {
    return this.#outage !== undefined;
  }

  run<T>(call: StoreCall<T>): void {
    if (this.#outage) call.fail(this.#outage);
    else this.#attempt(call);
  }

  reset(): void {
    this.#outage = undefined;
  }

  close(): void {
    this.#closed = true;
    this.#probeTimer?.cancel();
  }

  /** Wraps whatever a store or its client raised. */
  wrap(cause: unknown): StoreError {
    if (cause instanceof StoreError) return cause;
    const message = `The ${this.#settings.store.label} store failed: ${messageOf(cause)}`;
    return new StoreError('STORE_UNAVAILABLE', message, { cause });
  }

  #attempt<T>(call: StoreCall<T>): void {
    const { store, runtime, storeTimeoutMs } = this.#settings;
    let settled = false;
    let deadline: Timer | undefined;
    const settle = (): boolean => {
      deadline?.cancel();
      const first = !settled;
      settled = true;
      return first;
    };
    const fail = (cause: unknown): void => {
      if (settle()) call.fail(this.wrap(cause));
    };
    try {
      call.send().then((reply) => {
        if (settle()) call.succeed(reply);
      }, fail);
    } catch (cause) {
      fail(cause);
    }
    if (store.local || settled) return;
    // After a pause the timer fires first, though the reply may be waiting in the socket.
    const expire = (): void => runtime.afterIo(() => settle() && call.fail(this.#trip(call.name)));
    let slicesLeft = Math.min(DEADLINE_SLICES, storeTimeoutMs);
    let leftMs = storeTimeoutMs;
    const nextSlice = (): void => {
      const sliceMs = Math.ceil(leftMs / slicesLeft--);
      leftMs -= sliceMs;
      const next = slicesLeft > 0 ? nextSlice : expire;
      deadline = call.background ? runtime.inBackground(sliceMs, next) : runtime.after(sliceMs, next);
    };
    nextSlice();
  }

  #trip(name: string): StoreError {
    const { store, storeTimeoutMs } = this.#settings;
    const message = `The ${store.label} store did not answer within storeTimeoutMs (${storeTimeoutMs} ms).`;
    this.#outage ??= new StoreError('STORE_TIMEOUT', message);
    if (!this.#probing) this.#probe(name);
    return this.#outage;
  }

  #probe(name: string): void {
    const { store, runtime } = this.#settings;
    if (this.#closed) return;
    this.#probing = true;
    const answered = (): void => {
      this.#probing = false;
      this.#outage = undefined;
    };
    // A refusal ends the outage too: it costs callers no time, and they see the real cause.
    this.#attempt({
      name,
      background: true,
      send: () => store.read([name]),
      succeed: answered,
      fail: (error) => {
        if (error.code !== 'STORE_TIMEOUT') return answered();
        this.#probeTimer = runtime.inBackground(PROBE_INTERVAL_MS, () => this.#probe(name));
      },
    });
  }
}
