import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { MAX_RECEIPTS } from '../../src/expiring/record.ts';
import { startChild } from '../support/child.ts';
import { describeStores } from '../support/stores.ts';
import { interceptor, mapOn, pair } from './helpers.ts';

const range = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index);

function moveClock(ms) {
  const now = Date.now;
  const spy = vi.spyOn(Date, 'now').mockImplementation(() => now() + ms);
  onTestFinished(() => spy.mockRestore());
  return spy;
}

describeStores(
  'ExpiringMap under contention',
  (context) => {
    test('three processes lose no count, and no code has two winners', { timeout: 120_000 }, async () => {
      const { a, prefix } = await pair(context);
      const [callers, rounds] = [8, 20];
      await Promise.all(range(rounds).map((round) => a.set(`code-${round}`, `secret-${round}`)));
      const args = [JSON.stringify({ description: context.description, prefix, callers, rounds })];
      const children = range(3).map(() =>
        startChild(new URL('counter.worker.ts', import.meta.url), { args }),
      );
      for (const child of children) onTestFinished(() => child.kill());
      await Promise.all(children.map((child) => child.next(undefined, 60_000)));
      for (const child of children) child.send('go');
      const results = await Promise.all(children.map((child) => child.next(undefined, 60_000)));

      const all = (field) => results.flatMap((result) => result[field]).sort((x, y) => x - y);
      expect(all('counts')).toEqual(range(3 * callers * rounds, 1));
      expect(all('taken')).toEqual(range(rounds));
      expect(all('added')).toEqual(range(rounds));
      for (const child of children) expect((await child.exited).code).toBe(0);
    });

    test('a resent call takes effect once, though another write lands between its copies', async () => {
      const hook = interceptor();
      const { a, b } = await pair(context, {}, hook.wrap);
      hook.betweenCopies(() => b.increment('count'));
      expect((await a.increment('count')).count).toBe(1);
      expect(await b.get('count')).toBe(2);

      hook.betweenCopies(() => b.take('code'));
      expect(await a.add('code', 'first')).toBe(true);
      expect(await b.get('code')).toBeUndefined();

      await b.set('code', 'second');
      hook.betweenCopies(() => b.set('code', 'third'));
      expect(await a.take('code')).toBe('second');
      expect(await b.get('code')).toBe('third');
    });

    test('a resent count does not go into the next window too', async () => {
      const hook = interceptor();
      const { a, b } = await pair(context, {}, hook.wrap);
      hook.betweenCopies(() => sleep(40).then(() => b.increment('k')));
      expect(await a.increment('k', { ttlMs: 20 })).toEqual({ count: 1, ttlMs: 0 });
      expect(await b.get('k')).toBe(1);
    });

    test('a touch that lands after the deadline brings nothing back', async () => {
      const hook = interceptor();
      const { a, b } = await pair(context, {}, hook.wrap);
      await a.set('k', 'user', { ttlMs: 200 });
      hook.beforeSwap(() => sleep(220));
      expect(await a.touch('k')).toBe(false);
      expect(await b.get('k')).toBeUndefined();
    });

    test('rejects a resent call whose receipt has been crowded out', async () => {
      const hook = interceptor();
      const { a, b, store, prefix } = await pair(context, {}, hook.wrap);
      hook.betweenCopies(async () => {
        for (const _ of range(MAX_RECEIPTS)) await mapOn(store, { prefix }).increment('k');
      });
      await expect(a.increment('k')).rejects.toMatchObject({ code: 'STORE_CONTENDED', key: 'k' });
      expect(await b.get('k')).toBe(MAX_RECEIPTS + 1);
    });

    test('delete removes a record that looks expired only to this client', async () => {
      const { a, b } = await pair(context, { ttlMs: 3_600_000 });
      await b.set('k', 'user');
      const clock = moveClock(7_200_000);
      expect(await a.get('k')).toBe(context.clock === 'client' ? undefined : 'user');
      await a.delete('k');
      clock.mockRestore();
      expect(await b.get('k')).toBeUndefined();
    });
  },
  ({ shared }) => shared,
);
