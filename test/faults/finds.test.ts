// What the chaos run has found, each as the smallest case that shows it.
import { expect, onTestFinished, test, vi } from 'vitest';
import { memoryStore } from '../../src/index.ts';
import { cacheOn, switchable } from '../cache/helpers.ts';

// The retry may then wait a second for a new member list, and the cache is bypassed until it has ended.
test('after a long refusal, an owed invalidation is retried within 250 ms', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  for (const outageMs of [5000, 5300, 5600]) {
    const { store, state } = switchable(memoryStore());
    const cache = cacheOn(store);
    state.down = true;
    await expect(cache.invalidateTags('t')).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    await vi.advanceTimersByTimeAsync(outageMs);
    state.down = false;
    await vi.advanceTimersByTimeAsync(250);
    expect(await cache.read('k', () => 1)).toMatchObject({ source: 'filled' });
  }
});
