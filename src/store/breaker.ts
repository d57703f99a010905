import type { Runtime, Timer } from '../common/runtime.ts';
import { messageOf, StoreError } from '../errors.ts';
import type { Store } from './contract.ts';

const PROBE_PAUSE_MS = 100;
const SHARD_PROBES_AT_ONCE = 4;
/** A blocked event loop, which may not even have sent the request, uses up only one slice of a deadline. */
const DEADLINE_SLICES = 4;

export interface BreakerSettings {
  readonly store: Store;
  readonly runtime: Runtime;
  readonly storeTimeoutMs: number;
}

/** One call to the store, and where its outcome goes. Exactly one of `succeed` and `fail` is called. */
export interface StoreCall<T> {
  /** The records that it is about. After a time-out they are asked for, to learn which shards answer. */
  readonly names: readonly string[];
  /** Nobody awaits it, so its deadline does not keep the process alive. */
  readonly background?: boolean;
  send(): Promise<T>;
  succeed(reply: T): void;
  fail(error: StoreError): void;
  /** Gets a reply that came after the time-out. */
  late?(reply: T): void;
}

/** `undefined` stands for the whole store. */
type Shard = string | number | undefined;

/** Gives each store call a deadline. After a time-out, calls to that shard fail at once until it answers again. */
export class Breaker {
  readonly #settings: BreakerSettings;
  readonly #outages = new Map<Shard, StoreError>();
  /** The shards that are being probed, with the timer of the next probe. */
  readonly #nextProbes = new Map<Shard, Timer>();
  /** Probes are numbered. This is the last one that each shard answered. */
  readonly #lastAnswered = new Map<Shard, number>();
  #probesSent = 0;
  #closed = false;

  constructor(settings: BreakerSettings) {
    this.#settings = settings;
  }

  /** For the whole store. */
  get isOpen(): boolean {
    return this.#outages.has(undefined);
  }

  /** For each name, the outage that it would meet. `undefined` while there is none anywhere. */
  outagesOf(names: readonly string[]): (StoreError | undefined)[] | undefined {
    if (this.#outages.size === 0) return undefined;
    const { store } = this.#settings;
    return names.map((name) => this.#outages.get(undefined) ?? this.#outages.get(store.shardOf?.(name)));
  }

  run<T>(call: StoreCall<T>): void {
    const outage = this.outagesOf(call.names)?.find(Boolean);
    const probesBefore = this.#probesSent;
    if (outage) call.fail(outage);
    else this.#attempt(call, () => call.fail(this.#trip(call.names, probesBefore)));
  }

  reset(): void {
    this.#outages.clear();
  }

  close(): void {
    this.#closed = true;
    for (const timer of this.#nextProbes.values()) timer.cancel();
  }

  /** Wraps whatever a store or its client raised. */
  wrap(cause: unknown): StoreError {
    if (cause instanceof StoreError) return cause;
    const message = `The ${this.#settings.store.label} store failed: ${messageOf(cause)}`;
    return new StoreError('STORE_UNAVAILABLE', message, { cause });
  }

  #attempt<T>(call: StoreCall<T>, onTimeOut?: () => void): void {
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
        else call.late?.(reply);
      }, fail);
    } catch (cause) {
      fail(cause);
    }
    if (store.local || settled) return;
    // After a pause the timer fires first, though the reply may be waiting in the socket.
    const expire = (): void => runtime.afterIo(() => settle() && onTimeOut?.());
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

  /** Any of the names' shards may be the silent one. The others clear themselves with their first probe. */
  #trip(names: readonly string[], probesBefore: number): StoreError {
    const { store, storeTimeoutMs } = this.#settings;
    const message = `The ${store.label} store did not answer within storeTimeoutMs (${storeTimeoutMs} ms).`;
    const outage = new StoreError('STORE_TIMEOUT', message);
    for (const name of names) {
      const shard = store.shardOf?.(name);
      // Calls that an outage swallowed go on timing out after its end, and must not start it again.
      if (this.#hasAnswered(shard, probesBefore + 1)) continue;
      this.#outages.set(shard, outage);
      if (!this.#nextProbes.has(shard)) this.#probe(shard, name);
    }
    return outage;
  }

  /** This probe, or a later one. */
  #hasAnswered(shard: Shard, probe: number): boolean {
    return (this.#lastAnswered.get(shard) ?? 0) >= probe;
  }

  #probe(shard: Shard, name: string): void {
    const { store, runtime, storeTimeoutMs } = this.#settings;
    if (this.#closed) return;
    const number = ++this.#probesSent;
    const answered = (): void => {
      if (this.#hasAnswered(shard, number)) return;
      this.#lastAnswered.set(shard, number);
      this.#nextProbes.get(shard)?.cancel();
      this.#nextProbes.delete(shard);
      this.#outages.delete(shard);
    };
    // A name that has moved can no longer speak for its old shard.
    const again = (): void => (store.shardOf?.(name) === shard ? this.#probe(shard, name) : answered());
    // A client that reroutes loses requests, so a shard's probes overlap. Elsewhere each may hold a connection.
    const afterMs =
      shard === undefined
        ? storeTimeoutMs + PROBE_PAUSE_MS
        : Math.max(storeTimeoutMs / SHARD_PROBES_AT_ONCE, PROBE_PAUSE_MS);
    this.#nextProbes.set(shard, runtime.inBackground(Math.ceil(afterMs), again));
    this.#attempt({
      names: [name],
      background: true,
      send: () => store.read([name]),
      succeed: answered,
      // A refusal ends the outage too: it costs callers no time, and they see the real cause.
      fail: (error) => {
        if (error.code !== 'STORE_TIMEOUT') answered();
      },
    });
  }
}
