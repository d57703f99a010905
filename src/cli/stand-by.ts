import { setTimeout as sleep } from 'node:timers/promises';
import { abortable } from '../common/abort.ts';
import { LockBusyError, StoreError } from '../index.ts';
import { warn } from './output.ts';

const RETRY_MS = 250;

interface Wait {
  readonly waitMs: number;
  readonly signal: AbortSignal;
  /** The command has been started, and must not be started again. */
  hasStarted(): boolean;
}

/**
 * Tries for a lock until `waitMs` is over. A standby is needed most after an outage, so it outlasts one. The first
 * attempt does not wait, so that a store which never worked fails at once.
 */
export async function standBy<T>(attempt: (waitMs: number) => Promise<T>, wait: Wait): Promise<T> {
  const endsAt = performance.now() + wait.waitMs;
  const leftMs = (): number => Math.max(0, Math.floor(endsAt - performance.now()));
  let wasBusy = false;
  let hasWarned = false;
  for (;;) {
    try {
      return await attempt(wasBusy ? leftMs() : 0);
    } catch (error) {
      if (wait.hasStarted() || leftMs() === 0) throw error;
      if (error instanceof LockBusyError && !wasBusy) wasBusy = true;
      else if (error instanceof StoreError && wasBusy) {
        if (!hasWarned) warn('The store has failed. Still waiting for the lock.');
        hasWarned = true;
        await abortable(sleep(Math.min(RETRY_MS, leftMs())), wait.signal);
      } else throw error;
    }
  }
}
