import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { decodeQueue, entryFor, joined, queueDraft } from '../../src/locks/queue-rules.ts';
import { decodeLock, encodeLock, landed } from '../../src/locks/record.ts';
import * as rules from '../../src/locks/rules.ts';
import { seed } from '../support/seed.ts';
import { newLocks, overwrite, storeName, tap } from './support.ts';

const T = 1_800_000_000_000.25;
const bid = { token: 'AbCdEfGh-_12', leaseMs: 10_000, owner: 'web 1:42', queued: false, fenceFloor: 0 };
const first = rules.granted(undefined, false, bid, 'store');
const held = landed(first, T);
const free = rules.released(held, undefined);

describe('format 1', () => {
  const golden = [
    [first, 'L1 held AbCdEfGh-_12 -1 0 0 10000 -10001 web 1:42'],
    [rules.granted(undefined, false, bid, 'client'), 'L1 held AbCdEfGh-_12 1 0 0 10000 -10001 web 1:42'],
    [rules.renewed(held), 'L1 held AbCdEfGh-_12 1800000000000250 0 0 10000 -10001 web 1:42'],
    [rules.wanted(held), 'L1 wanted AbCdEfGh-_12 1800000000000250 0 0 10000 1800000010001 web 1:42'],
    [free, 'L1 free - 1800000000000250 0 0 0 -1 '],
    [rules.released(held, { ticket: 'next', reserveMs: 300 }), 'L1 free next 1800000000000250 0 0 300 -301 '],
    [
      rules.granted(free, false, bid, 'store'),
      'L1 held AbCdEfGh-_12 -1800000000000251 1800000000000250 1 10000 -10001 web 1:42',
    ],
  ];

  test.each(golden)('of lock record %#', (record, text) => {
    expect(encodeLock(record)).toBe(text);
    expect(decodeLock(text, T)).toEqual(landed(record, T));
  });

  test('of a queue', () => {
    const entries = [entryFor('a', 100, 50, T), entryFor('b', 100, 0, T)];
    const text = 'Q1 a,300,1799999999950,1800000010000 b,300,1800000000000,1800000010000';
    expect(queueDraft(entries).data).toBe(text);
    expect(decodeQueue(text, T)).toEqual(entries);
    expect(decodeQueue(text, T + 10_000)).toEqual([]);
  });

  test('of a success', async () => {
    const { store, inner } = tap();
    await overwrite(inner, 'p:o#x', 'O1 AbCdEfGh-_12');
    const locks = newLocks({ store, prefix: 'p' });
    expect(await locks.once('x', () => {}, { keepMs: 60_000 })).toEqual({ ran: false });
    await locks.once('y', () => {}, { keepMs: 60_000 });
    expect((await inner.read(['p:o#y']))[0].data).toMatch(/^O1 [\w-]{12}$/);
  });
});

describe('damaged records', () => {
  const text = encodeLock(first);
  const place = fc.nat(text.length);
  const damaged = fc.oneof(
    fc.string({ unit: 'binary' }),
    place.map((end) => text.slice(0, end)),
    fc
      .tuple(place, fc.nat(3), fc.oneof(fc.string({ maxLength: 3 }), fc.constant('9'.repeat(20))))
      .map(([at, cut, insert]) => text.slice(0, at) + insert + text.slice(at + cut)),
  );

  test('decode to nothing, or to a record that can be written again', () => {
    const property = fc.property(damaged, (data) => {
      expect(queueDraft(decodeQueue(`Q1 ${data}`, T))?.data ?? 'Q1').toMatch(/^Q1/);
      const record = decodeLock(data, T);
      if (!record) return;
      expect(Number.isSafeInteger(record.fence + 1) && record.fence > 0).toBe(true);
      expect(decodeLock(encodeLock(record), T)).toEqual(record);
    });
    fc.assert(property, { seed, numRuns: 2000 });
  });

  test('that cannot be read are refused and left as they are', async () => {
    const { store, inner } = tap();
    const locks = newLocks({ store, prefix: 'p' });
    const name = storeName('p', 'l', 'x');
    const unreadable = damaged.filter((data) => !decodeLock(data, T));
    const property = fc.asyncProperty(unreadable, async (data) => {
      await overwrite(inner, name, data);
      await expect(locks.tryAcquire('x')).rejects.toMatchObject({ code: 'DAMAGED_RECORD', key: 'x' });
      expect((await inner.read([name]))[0].data).toBe(data);
    });
    await fc.assert(property, { seed, numRuns: 200 });
  });
});

describe('rules', () => {
  test('a late copy of a request that was granted again after data loss is another grant', () => {
    expect(rules.isSameGrant(landed(first, T), held)).toBe(true);
    expect(rules.isSameGrant(landed(first, T + 1), held)).toBe(false);
  });

  test('a release is not vouched for across a take-over or a restart', () => {
    const grantAfter = (previous, inherited) =>
      landed(rules.granted(previous, inherited, bid, 'store'), T + 1);
    expect(rules.showsRelease(grantAfter(free, false), held)).toBe(true);
    expect(rules.showsRelease(grantAfter(free, true), held)).toBe(false);
    expect(rules.showsRelease(grantAfter(held, false), held)).toBe(false);
  });

  test("the queue is bounded, and ordered by arrival only on the store's clock", () => {
    const [early, late] = [entryFor('early', 100, 500, T), entryFor('late', 100, 0, T)];
    expect(joined([late], early, 'store')).toEqual([early, late]);
    expect(joined([late], early, 'client')).toEqual([late, early]);
    expect(joined(new Array(256).fill(late), early, 'store')).toBeUndefined();
  });
});
