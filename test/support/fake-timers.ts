import { onTestFinished, vi } from 'vitest';

/** Until the end of the running test. */
export function fakeTimers(options?: Parameters<typeof vi.useFakeTimers>[0]) {
  vi.useFakeTimers(options);
  onTestFinished(() => void vi.useRealTimers());
}
