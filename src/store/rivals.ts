import { Deferred } from '../common/deferred.ts';
import type { Seen } from './contract.ts';

export interface Turn {
  /** Resolves when the turn before this one has ended. `undefined` if there is none. */
  readonly ahead: Promise<void> | undefined;
  end(): void;
}

/**
 * Lines up one instance's updates that keep losing a record. Only one different swap can win each round,
 * so a crowd of them would otherwise use up each other's attempts.
 */
export class Rivals {
  readonly #last = new Map<string, Turn & { readonly lost: Seen; readonly ended: Promise<void> }>();

  /** Updates that lost with the very same reply were merged into one swap, and so share a turn. */
  lineUp(name: string, lost: Seen): Turn {
    const last = this.#last.get(name);
    if (last?.lost === lost) return last;
    const { promise: ended, resolve } = new Deferred<void>();
    const end = (): void => {
      if (this.#last.get(name) === turn) this.#last.delete(name);
      resolve();
    };
    const turn = { lost, ended, ahead: last?.ended, end };
    this.#last.set(name, turn);
    return turn;
  }
}
