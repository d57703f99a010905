import { MAX_WAIT_MS } from './checks.ts';
import type { Runtime } from './runtime.ts';

/** Keeps the process alive until `work` settles, though it may wait only for what runs in the background. */
export async function keepingAlive<T>(runtime: Runtime, work: Promise<T>): Promise<T> {
  // The longest timer ends after 24.8 days, so each starts the next.
  const restart = (): void => {
    timer = runtime.after(MAX_WAIT_MS, restart);
  };
  let timer = runtime.after(MAX_WAIT_MS, restart);
  try {
    return await work;
  } finally {
    timer.cancel();
  }
}
