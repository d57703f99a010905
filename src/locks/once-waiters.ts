import { onAbort } from '../common/abort.ts';
import type { Contender } from './contender.ts';
import type { HeldLease } from './lease.ts';
import { NameMap } from './name-map.ts';
import type { OnceRequest } from './request.ts';

const SUCCEEDED = new Error('The work has succeeded, so the lock is no longer needed.');

interface Waiting {
  readonly serial: number;
  readonly keepMs: number;
  readonly stop: AbortController;
}

/** An instance's `once` calls that wait for a lock. They share a success, or each would take the lock to see it. */
export class OnceWaiters {
  readonly #contender: Contender;
  readonly #byName = new NameMap<Set<Waiting>>();
  #serial = 0;
  /** Left unaborted by an earlier call, and used again since a signal is costly to make. */
  #spare: AbortController | undefined;

  constructor(contender: Contender) {
    this.#contender = contender;
  }

  /** Gives `undefined` if another call comes upon a success first. */
  async acquire(request: OnceRequest): Promise<HeldLease | undefined> {
    const { name, keepMs, signal } = request;
    signal?.throwIfAborted();
    const stop = this.#spare ?? new AbortController();
    this.#spare = undefined;
    const stopListening = signal && onAbort(signal, () => stop.abort(signal.reason));
    const waiting = { serial: ++this.#serial, keepMs, stop };
    const all = this.#byName.entries.get(name) ?? new Set();
    this.#byName.entries.set(name, all.add(waiting));
    try {
      return await this.#contender.acquire({ ...request, signal: stop.signal });
    } catch (error) {
      if (error === SUCCEEDED) return undefined;
      throw error;
    } finally {
      stopListening?.();
      if (!stop.signal.aborted) this.#spare = stop;
      all.delete(waiting);
      if (all.size === 0) this.#byName.delete(name);
    }
  }

  /**
   * Gives a way to tell those who wait now of a success. Take it before asking the store: a call that
   * comes later may have begun after the record in the reply had expired.
   */
  teller(name: string): (ageMs: number) => void {
    const last = this.#serial;
    return (ageMs) => {
      for (const { serial, keepMs, stop } of this.#byName.entries.get(name) ?? []) {
        if (serial <= last && ageMs < keepMs) stop.abort(SUCCEEDED);
      }
    };
  }
}
