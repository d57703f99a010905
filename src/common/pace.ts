import type { Runtime } from './runtime.ts';

const MAX_BUSY_MS = 50;

/** Lets a long loop that may need no I/O make way, so that the process can serve others and renew its leases. */
export class Pace {
  readonly #runtime: Runtime;
  #busySince: number;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#busySince = runtime.monotonic();
  }

  get isDue(): boolean {
    return this.#runtime.monotonic() - this.#busySince > MAX_BUSY_MS;
  }

  async makeWay(): Promise<void> {
    await new Promise<void>((resolve) => this.#runtime.afterIo(resolve));
    this.#busySince = this.#runtime.monotonic();
  }
}
