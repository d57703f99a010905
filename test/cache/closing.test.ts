import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { memoryStore } from '../../src/index.ts';
import { startChild } from '../support/child.ts';
import { gate } from '../support/gate.ts';
import { cacheOn, intercepted } from './helpers.ts';

/** A cache whose requests each take a turn of the event loop, on a client that is closed right after it. */
async function setUp(options = {}) {
  const store = memoryStore();
  const client = { isOpen: true };
  const remote = intercepted(store, async (_, __, send) => {
    await setImmediate();
    if (!client.isOpen) throw new Error('the client is closed');
    return send();
  });
  const other = cacheOn(store, options);
  await other.get('k', () => ({ v: 1 }), { tags: 't' });
  const cache = cacheOn(remote, options);
  const shutDown = async () => {
    await cache.close();
    client.isOpen = false;
  };
  return { cache, other, shutDown };
}

test.each([
  ['invalidate', (cache) => cache.invalidate('k')],
  ['invalidate with a version', (cache) => cache.invalidate('k', { version: 2 })],
  ['invalidateTags', (cache) => cache.invalidateTags('t')],
  ['clear', (cache) => cache.clear()],
  ['set', (cache) => cache.set('k', { v: 2 }, { tags: 't' })],
  ['write', (cache) => cache.write('k', () => setImmediate())],
])('close waits for a call of %s', async (_, change) => {
  const { cache, other, shutDown } = await setUp({ versionOf: (row) => row.v });
  await Promise.all([change(cache), shutDown()]);
  expect(await other.get('k', () => ({ v: 2 }))).toEqual({ v: 2 });
  expect(cache.errors).toEqual([]);
});

test.each(['cache', 'locks'])(
  'close of the %s ends though the client lets the process exit',
  async (which) => {
    const child = startChild(new URL('./unreferenced.worker.ts', import.meta.url), { args: [which] });
    expect(await child.exited).toEqual({ code: 0, signal: null });
    expect(child.output()).toBe('closed after publishing 1\n');
  },
);

test('close gives up on a write that is waiting for it', async () => {
  const cache = cacheOn(memoryStore());
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const written = cache.write('k', () => cache.close().then(() => 'done'));
  await setImmediate();
  await vi.advanceTimersByTimeAsync(10_000);
  expect(await written).toBe('done');
});

test('the last attempt at a failed invalidation is sent though the store has not answered yet', async () => {
  const store = memoryStore();
  const paused = gate();
  const slow = intercepted(store, async (method, _, send) => {
    if (method === 'read') await paused.wait();
    return send();
  });
  const remote = new Proxy(slow, { get: (target, name) => name !== 'local' && target[name] });
  const [cache, other] = [cacheOn(remote, { storeTimeoutMs: 200 }), cacheOn(store)];
  await other.get('k', () => 'old');
  expect((await cache.read('k', () => 'old')).source).toBe('unavailable');
  await expect(cache.invalidate('k')).rejects.toMatchObject({ code: 'STORE_TIMEOUT' });
  await cache.close();
  expect(await other.get('k', () => 'new')).toBe('new');
  paused.open();
});
