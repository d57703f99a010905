import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `check` gives a truthy value, and returns it. A check that throws counts as "not yet". */
export async function until<T>(
  what: string,
  check: () => T | Promise<T>,
  timeoutMs = 30_000,
): Promise<NonNullable<T>> {
  const deadline = performance.now() + timeoutMs;
  let cause: unknown;
  while (performance.now() < deadline) {
    try {
      const value = await check();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    await sleep(15);
  }
  throw new Error(`Gave up after ${timeoutMs} ms waiting for ${what}`, { cause });
}
