import { setImmediate as afterIo } from 'node:timers/promises';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { LeaseCache, memoryStore } from '../../src/index.ts';

const names = (count: number, label = 'k') => Array.from({ length: count }, (_, index) => `${label}${index}`);
const echo = (keys: readonly string[]) => new Map(keys.map((key) => [key, key]));

/** A default cache on a store where each record that is touched costs 1/8 ms of a clock that the test owns. */
function onSlowStore() {
  vi.useFakeTimers({ toFake: ['Date', 'performance', 'setTimeout', 'clearTimeout'] });
  const store = memoryStore();
  for (const method of ['read', 'swap'] as const) {
    const real = store[method].bind(store) as (...args: unknown[]) => Promise<never>;
    store[method] = async (...args: [readonly unknown[], unknown?]) => {
      const replies = await real(...args);
      vi.advanceTimersByTime(Math.ceil(args[0].length / 8));
      return replies;
    };
  }
  return new LeaseCache({ store, ttlMs: 3_600_000 });
}

afterEach(() => void vi.useRealTimers());

describe('a long getMany', () => {
  test('caches every key, though the whole takes longer than a lease', async () => {
    const [cache, keys] = [onSlowStore(), names(17_000)];
    expect(await cache.getMany(keys, echo)).toEqual(keys);
    expect(cache.stats()).toMatchObject({ sources: { filled: 17_000 }, loads: 9, refusedFills: 0 });
  });

  test('lets other work run between its slices', async () => {
    const cache = onSlowStore();
    const loadsSeen = afterIo().then(() => cache.stats().loads);
    await cache.getMany(names(6000), echo);
    expect([await loadsSeen, cache.stats().loads]).toEqual([1, 3]);
  });

  test('keeps the order, the repeats and the tags of the list as it was given', async () => {
    const cache = new LeaseCache({ ttlMs: 60_000, leaseMs: 60_000 });
    const keys = [...names(4000), 'k0', 'last'];
    const given = [...keys];
    const reading = cache.getMany(given, echo, { tags: (key) => `of:${key}` });
    given.length = 0;
    expect(await reading).toEqual(keys);
    expect(cache.stats().sources).toMatchObject({ filled: 4001, hit: 1 });
    expect(await cache.inspect('last')).toMatchObject({ tags: ['of:last'] });
  });

  test('loads no further slice after an abort', async () => {
    const [cache, controller] = [new LeaseCache({ ttlMs: 60_000 }), new AbortController()];
    const load = vi.fn((keys: readonly string[]) => {
      controller.abort('enough');
      return echo(keys);
    });
    await expect(cache.getMany(names(5000), load, { signal: controller.signal })).rejects.toBe('enough');
    await cache.close();
    expect(load).toHaveBeenCalledOnce();
  });
});

describe('a write of many keys', () => {
  test.each([
    ['given at the start', names(17_000), []],
    ['added later', ['k0'], names(17_000, 'added')],
  ])('holds its lease when they are %s', async (_, first, added) => {
    const cache = onSlowStore();
    await cache.write(first, async ({ add, signal }) => {
      await add(added);
      expect(await cache.read('k0', () => 'old')).toMatchObject({ source: 'uncached' });
      expect(signal.aborted).toBe(false);
    });
    expect(await cache.read('k0', () => 'new')).toMatchObject({ value: 'new', source: 'filled' });
  });

  test('renews its longer lease', async () => {
    const cache = onSlowStore();
    await cache.write(names(4001), async ({ signal }) => {
      await vi.advanceTimersByTimeAsync(5000);
      expect(await cache.read('k0', () => 'old')).toMatchObject({ source: 'uncached' });
      expect(signal.aborted).toBe(false);
    });
  });
});
