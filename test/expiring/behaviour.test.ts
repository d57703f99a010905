import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { UNGUARDED } from '../../src/store/contract.ts';
import { describeStores } from '../support/stores.ts';
import { until } from '../support/until.ts';
import { interceptor, mapOn, pair } from './helpers.ts';

describeStores('ExpiringMap', (context) => {
  test('the fixture describes its store', async () => {
    const { bus, scan, refusesLocks, clock, local } = await context.open();
    const facts = { hasBus: !!bus, hasScan: !!scan, hasLocks: !refusesLocks, clock, shared: !local };
    expect(context).toMatchObject(facts);
  });

  test('sets, gets and deletes, and never answers from what it saw earlier', async () => {
    const { a, b } = await pair(context);
    expect(await a.get('k')).toBeUndefined();
    await a.set('k', 'one');
    expect(await b.get('k')).toBe('one');
    await b.set('k', 'two');
    expect(await a.take('k', { ifEquals: 'two' })).toBe('two');
    expect(await b.add('k', 'three')).toBe(true);
    expect(await a.add('k', 'four')).toBe(false);
    expect([await b.delete('k'), await a.delete('k'), await a.touch('k')]).toEqual([true, false, false]);
    expect(await a.get('k')).toBeUndefined();
  });

  test('gives values back as they went in, under any key', async () => {
    const { a, b } = await pair(context);
    const values = [
      null,
      false,
      0,
      '',
      'x1 0 0\n',
      { at: new Date(5), big: 2n ** 70n, bytes: Buffer.from([0, 255]) },
    ];
    const keys = ['a b', 'a\r\nb', '{}', '語'.repeat(200), `${'k'.repeat(5000)}1`, `${'k'.repeat(5000)}2`];
    await Promise.all(keys.map((key, index) => a.set(key, values[index])));
    expect(await Promise.all(keys.map((key) => b.get(key)))).toStrictEqual(values);
    expect(await Promise.all(keys.map((key) => b.take(key)))).toStrictEqual(values);
  });

  test('carries out calls on one key in the order in which they were made', async () => {
    const { a } = await pair(context);
    const calls = [a.add('k', 5), a.get('k'), a.increment('k'), a.take('k'), a.take('k'), a.touch('k')];
    expect(await Promise.all(calls)).toEqual([
      true,
      5,
      { count: 6, ttlMs: expect.any(Number) },
      6,
      undefined,
      false,
    ]);
  });

  test('leaves a code that was guessed wrong, and gives it to one of many right guesses', async () => {
    const { a, b } = await pair(context);
    await a.set('k', '123456');
    for (const ifEquals of ['123457', '12345', '', 123456, ['123456'], null]) {
      expect(await b.take('k', { ifEquals })).toBeUndefined();
    }
    const takes = await Promise.all([a, b, a, b, a, b].map((map) => map.take('k', { ifEquals: '123456' })));
    expect(takes.filter(Boolean)).toEqual(['123456']);
  });

  test('counts in a window that starts at the first count', async () => {
    const { a, b } = await pair(context);
    const first = await a.increment('k', { ttlMs: 100_000 });
    expect(first.count).toBe(1);
    expect(first.ttlMs).toBeGreaterThan(70_000);
    expect(first.ttlMs).toBeLessThanOrEqual(100_000);
    await sleep(30);
    const second = await b.increment('k', { by: 4 });
    expect(second.count).toBe(5);
    expect(second.ttlMs).toBeLessThan(first.ttlMs - 20);
    expect((await a.increment('k', { by: -2 })).count).toBe(3);
    expect(await b.get('k')).toBe(3);
  });

  test('touch moves the deadline either way', async () => {
    const { a, b } = await pair(context);
    await a.set('k', 1, { ttlMs: 50_000 });
    expect(await b.touch('k')).toBe(true);
    expect((await a.increment('k')).ttlMs).toBeGreaterThan(500_000);
    expect(await b.touch('k', { ttlMs: 20 })).toBe(true);
    await until('the record to end', async () => (await a.get('k')) === undefined);
  });

  test('treats an expired record as absent, though the store still holds it', async () => {
    const { a, store, nameOf } = await pair(context);
    const keys = ['get', 'touch', 'take', 'add', 'increment', 'delete'];
    await Promise.all(keys.map((key) => a.set(key, 7, { ttlMs: 20 })));
    await sleep(40);
    if (context.shared) expect((await store.read([nameOf('get')]))[0].data).toMatch(/\n7$/);
    const calls = keys.map((key) => (key === 'add' ? a.add(key, 1) : a[key](key)));
    expect(await Promise.all(calls)).toMatchObject([undefined, false, undefined, true, { count: 1 }, false]);
  });

  test('spares a value that is written after the old one was seen to have expired', async () => {
    const hook = interceptor();
    const { a, b } = await pair(context, {}, hook.wrap);
    await a.set('k', 'old', { ttlMs: 20 });
    await sleep(40);
    expect(await a.get('k')).toBeUndefined();
    hook.beforeSwap(() => b.set('k', 'new'));
    expect(await a.add('k', 'late')).toBe(false);
    expect(await a.get('k')).toBe('new');
  });

  test('rejects on a damaged record, until set or delete replaces it', async () => {
    const reported = [];
    const { a, store, nameOf } = await pair(context, { onError: (error) => reported.push(error.code) });
    const plant = (data) =>
      store.swap([{ name: nameOf('k'), expected: UNGUARDED, draft: { data, ttlMs: 6e5 } }]);
    await plant('x2 a later format');
    for (const call of [() => a.get('k'), () => a.add('k', 1), () => a.take('k'), () => a.increment('k')]) {
      await expect(call()).rejects.toMatchObject({ code: 'DAMAGED_RECORD', key: 'k' });
    }
    await a.set('k', 1);
    expect(await a.get('k')).toBe(1);
    await plant('x1 trunc');
    expect(await a.delete('k')).toBe(false);
    expect(await a.get('k')).toBeUndefined();
    expect(reported).toEqual(['DAMAGED_RECORD', 'DAMAGED_RECORD']);
  });

  test('keeps prefixes apart', async () => {
    const { a, store, prefix } = await pair(context);
    await a.set('x#k', 1);
    expect(await mapOn(store, { prefix: `${prefix}:x#x` }).get('k')).toBeUndefined();
    expect(await mapOn(store).get('x#k')).toBeUndefined();
  });
});
