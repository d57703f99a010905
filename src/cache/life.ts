import { Deferred } from '../common/deferred.ts';
import type { Runtime } from '../common/runtime.ts';

/** The work inside a `write` may never end, or may itself be waiting for `close`. */
const MAX_CHANGES_WAIT_MS = 10_000;

/** Whether a cache is closed, and the changes that still need its client. */
export class Life {
  closed = false;
  #changes = 0;
  #idle: Deferred<void> | undefined;

  beginChange(): void {
    this.#changes++;
  }

  endChange(): void {
    if (--this.#changes === 0) this.#idle?.resolve();
  }

  async during<T>(change: () => Promise<T>): Promise<T> {
    this.beginChange();
    try {
      return await change();
    } finally {
      this.endChange();
    }
  }

  async untilChangesEnd(runtime: Runtime): Promise<void> {
    if (this.#changes === 0) return;
    this.#idle = new Deferred();
    const limit = runtime.after(MAX_CHANGES_WAIT_MS, this.#idle.resolve);
    await this.#idle.promise;
    limit.cancel();
  }
}
