import { publishAbsorbed } from '../diagnostics/errors.ts';
import { LeaseKitError, messageOf, StoreError } from '../errors.ts';
import type { Runtime } from './runtime.ts';

/** Receives failures that were absorbed. What it throws is ignored. */
export type ErrorHandler = (error: LeaseKitError) => void;

/** An outage is over once the store has not failed for this long. */
const OUTAGE_ENDS_AFTER_MS = 5000;
const OTHER_FAULTS_END_AFTER_MS = 600_000;

/** Passes absorbed failures to `onError`, or else raises one process warning for each run of them. */
export class Reporter {
  readonly #onError: ErrorHandler | undefined;
  readonly #runtime: Runtime;
  readonly #prefix: string;
  readonly #lastSeen = new Map<string, number>();
  count = 0;

  constructor(onError: ErrorHandler | undefined, runtime: Runtime, prefix = '') {
    this.#onError = onError;
    this.#runtime = runtime;
    this.#prefix = prefix;
  }

  report(failure: unknown): void {
    const error =
      failure instanceof LeaseKitError
        ? failure
        : new LeaseKitError('UNEXPECTED', messageOf(failure), { cause: failure });
    this.count++;
    publishAbsorbed(this.#prefix, error);
    if (this.#onError) void this.#tell(error);
    else this.#warn(error);
  }

  async #tell(error: LeaseKitError): Promise<void> {
    try {
      await this.#onError?.(error);
    } catch {
      // A broken handler must not fail the call that it was told about.
    }
  }

  #warn(error: LeaseKitError): void {
    const isOutage = error instanceof StoreError;
    const kind = isOutage ? 'outage' : error.code;
    const now = this.#runtime.monotonic();
    const quietMs = now - (this.#lastSeen.get(kind) ?? Number.NEGATIVE_INFINITY);
    this.#lastSeen.set(kind, now);
    if (quietMs < (isOutage ? OUTAGE_ENDS_AFTER_MS : OTHER_FAULTS_END_AFTER_MS)) return;
    process.emitWarning(error.message, { type: 'LeaseKitWarning', code: error.code });
  }
}
