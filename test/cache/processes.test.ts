import { expect, test } from 'vitest';
import { startChild } from '../support/child.ts';
import { describeStores, uniquePrefix } from '../support/stores.ts';
import { until } from '../support/until.ts';
import { cacheOn, held, never } from './helpers.ts';
import { remoteCache } from './remote-cache.ts';

const HOUR_MS = 3_600_000;

describeStores(
  'with real processes',
  (context) => {
    test('a killed holder, whose clock was an hour ahead, keeps the key for one lease', async () => {
      const prefix = uniquePrefix();
      const holder = await remoteCache(
        context.description,
        { prefix, leaseMs: 500, maxLoadMs: 60_000 },
        HOUR_MS,
      );
      await holder.call('hangInLoad', 'price');
      await holder.child.kill();
      const cache = cacheOn(await context.open(), { prefix });
      expect(await cache.read('price', () => 450)).toMatchObject({ value: 450, source: 'filled' });
    });

    test.each([HOUR_MS, -HOUR_MS])(
      'an invalidator whose clock is off by %i ms wins the price race',
      async (skewMs) => {
        const prefix = uniquePrefix();
        const writer = await remoteCache(context.description, { prefix }, skewMs);
        const cache = cacheOn(await context.open(), { prefix });
        const slow = held(500);
        const slowRead = cache.read('price', slow.load);
        await slow.reached;
        await writer.call('invalidate', 'price');
        slow.open();
        expect((await slowRead).source).toBe('lost');
        expect(await cache.get('price', () => 450)).toBe(450);
        expect(await cache.get('price', never)).toBe(450);
        await writer.call('invalidate', 'price');
        expect(await cache.get('price', () => 400)).toBe(400);
      },
    );

    test('a writer killed after its commit leaves nothing old', async () => {
      const prefix = uniquePrefix();
      const cache = cacheOn(await context.open(), { prefix });
      await cache.get('price', () => 500);
      const writer = await remoteCache(context.description, { prefix, leaseMs: 1500 });
      await writer.call('hangInWrite', 'price');
      expect(await cache.read('price', () => 500)).toMatchObject({ source: 'uncached' });
      await writer.child.kill();
      await until('the write lease to run out', async () => {
        const { value, source } = await cache.read('price', () => 450);
        return value !== 450 || source === 'hit';
      });
      expect(await cache.get('price', never)).toBe(450);
    });
  },
  ({ shared, name }) => shared && name !== 'valkey',
);

test.each(['closes', 'forgets'])(
  'a program that %s its in-process caches finishes its calls, then exits',
  async (mode) => {
    const child = startChild(new URL('./exit.worker.ts', import.meta.url), { args: [mode] });
    expect(await child.exited).toEqual({ code: 0, signal: null });
    expect(child.output()).toBe('timeout own\n');
  },
);
