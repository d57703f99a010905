import { afterEach, describe, expect, test, vi } from 'vitest';
import { memoryStore } from '../../src/index.ts';
import { cacheOn, held, never, switchable } from '../cache/helpers.ts';
import { importExample } from './examples.ts';

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllGlobals();
});

async function inFront(options = {}) {
  const { store, state } = switchable(memoryStore());
  const front = await importExample('migrating.md', 'new BentoCache');
  vi.useFakeTimers();
  const cache = cacheOn(store, { jitterMs: 0, ...options });
  vi.stubGlobal('cache', cache);
  return { ...front, cache, state, reads: vi.spyOn(cache, 'read') };
}

const failing = () => Promise.reject(new Error('The database is down.'));

describe('BentoCache in front', () => {
  test.each([[{ at: new Date(5), count: 2n }], [undefined], [null], [0]])(
    'serves %o from memory',
    async (value) => {
      const { get, reads } = await inFront();
      expect(await get('k', () => value)).toEqual(value);
      expect(await get('k', never)).toEqual(value);
      expect(reads).toHaveBeenCalledTimes(1);
    },
  );

  test('keeps a value only for the time that it had left', async () => {
    const { get, cache, reads } = await inFront();
    await cache.get('k', () => 'old');
    await vi.advanceTimersByTimeAsync(59_000);
    expect(await get('k', never)).toBe('old');
    await vi.advanceTimersByTimeAsync(999);
    expect(await get('k', never)).toBe('old');
    expect(reads).toHaveBeenCalledTimes(1);
    await vi.advanceTimersByTimeAsync(1);
    expect(await get('k', () => 'new')).toBe('new');
  });

  test('keeps nothing of a load that lost its lease, not even for grace', async () => {
    const { get, cache } = await inFront();
    expect(await get('k', () => cache.invalidate('k').then(() => 'old'))).toBe('old');
    await expect(get('k', failing)).rejects.toMatchObject({ cause: { message: 'The database is down.' } });
    expect(await get('k', () => 'new')).toBe('new');
  });

  test('keeps nothing that was read during a write or an outage', async () => {
    const { get, cache, state } = await inFront();
    await cache.write('k', async () => expect(await get('k', () => 'during')).toBe('during'));
    state.down = true;
    expect(await get('k', () => 'outage')).toBe('outage');
    expect(await get('k', () => 'later')).toBe('later');
  });

  test('keeps no stale copy', async () => {
    const { get, cache } = await inFront({ staleMs: 5000 });
    await cache.get('k', () => 'old');
    await cache.invalidate('k');
    const loader = held('new');
    const loading = cache.get('k', loader.load);
    await loader.reached;
    expect(await get('k', never)).toBe('old');
    loader.open();
    await loading;
    expect(await get('k', never)).toBe('new');
  });

  test('serves an expired value only while the loader fails', async () => {
    const { get } = await inFront();
    await get('k', () => 'old');
    await vi.advanceTimersByTimeAsync(60_000);
    expect(await get('k', failing)).toBe('old');
    expect(await get('k', () => 'new')).toBe('new');
  });

  test('invalidates both tiers', async () => {
    const { get, invalidate } = await inFront();
    await get('k', () => 'old');
    await invalidate('k');
    expect(await get('k', () => 'new')).toBe('new');
  });
});
