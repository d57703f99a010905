import { onAbort } from '../common/abort.ts';
import type { Runtime } from '../common/runtime.ts';
import { NameMap } from './name-map.ts';

type Waiter = (hasTurn: boolean) => void;

/** Lines up one instance's callers, so that however many want a lock, one at a time asks the store. */
export class Turns {
  readonly #runtime: Runtime;
  /** A name is present while somebody has its turn. */
  readonly #lines = new NameMap<Set<Waiter> | undefined>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** False if somebody else has the turn. */
  take(name: string): boolean {
    if (this.#lines.entries.has(name)) return false;
    this.#lines.entries.set(name, undefined);
    return true;
  }

  /** Follows a failed `take`. Resolves with false if the time runs out or the signal aborts first. */
  wait(name: string, waitMs: number, signal: AbortSignal | undefined): Promise<boolean> {
    const line = this.#lines.entries.get(name) ?? new Set();
    this.#lines.entries.set(name, line);
    return new Promise((resolve) => {
      const waiter: Waiter = (hasTurn) => {
        line.delete(waiter);
        timer?.cancel();
        stopListening?.();
        resolve(hasTurn);
      };
      const giveUp = (): void => waiter(false);
      const timer = Number.isFinite(waitMs) ? this.#runtime.after(waitMs, giveUp) : undefined;
      const stopListening = signal && onAbort(signal, giveUp);
      line.add(waiter);
    });
  }

  pass(name: string): void {
    const next = this.#lines.entries.get(name)?.values().next().value;
    if (next) next(true);
    else this.#lines.delete(name);
  }
}
