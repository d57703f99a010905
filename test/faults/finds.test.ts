// What the chaos run has found, each as the smallest case that shows it.
import { expect, onTestFinished, test, vi } from 'vitest';
import { memoryStore } from '../../src/index.ts';
import { Subscriber } from '../../src/stores/redis/subscriber.ts';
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

// Without its subscriber a process hears no acknowledgements, so its invalidations wait out read leases.
test('after a long refusal, the subscriber connects again within 300 ms', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const createLink = vi.fn(() => Promise.reject(new Error('refused')));
  const subscription = new Subscriber({ isClosed: () => false, createLink } as never).subscribe(
    'c',
    () => {},
  );
  await vi.advanceTimersByTimeAsync(10_000);
  for (let round = 0; round < 5; round++) {
    createLink.mockClear();
    await vi.advanceTimersByTimeAsync(300);
    expect(createLink).toHaveBeenCalled();
  }
  await subscription.close();
});
