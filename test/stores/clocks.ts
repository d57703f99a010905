import { RUNTIME, systemRuntime } from '../../src/common/runtime.ts';

/** Options for a store whose client's wall clock is `aheadMs()` ahead. */
export function skewed(aheadMs: () => number): object {
  return { [RUNTIME]: { ...systemRuntime, wall: () => Date.now() + aheadMs() } };
}

/** A clock that the conformance suite can move, and the options that give it to a store. */
export function movableClock() {
  let aheadMs = 0;
  return {
    options: skewed(() => aheadMs),
    async withClockAhead(ms: number, work: () => Promise<void>) {
      const before = aheadMs;
      aheadMs = ms;
      await work().finally(() => {
        aheadMs = before;
      });
    },
  };
}
