import { deepStrictEqual } from 'node:assert';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { copierFor } from '../../src/memory-tier/copier.ts';
import { Codec } from '../../src/values/codec.ts';
import { Money, types } from '../support/money.ts';
import { seed } from '../support/seed.ts';

function prepare(original, registered = types) {
  const codec = new Codec(registered, { reloadable: true });
  const text = codec.encode(original, 'k');
  const origins = new Map();
  const value = codec.decode(text, 'k', origins);
  const decodeAgain = vi.fn(() => codec.decode(text, 'k'));
  return { take: copierFor(value, origins, decodeAgain) ?? (() => value), decodeAgain };
}

/** Changes everything in a value that can be changed. */
function spoil(value) {
  if (typeof value !== 'object' || value === null) return;
  if (ArrayBuffer.isView(value)) return void new Uint8Array(value.buffer).fill(9);
  if (value instanceof Date) value.setTime(9);
  if (value instanceof Map || value instanceof Set) {
    for (const entry of value.entries()) entry.forEach(spoil);
    value.clear();
  }
  Object.values(value).forEach(spoil);
  Reflect.set(value, 'spoiled', true);
}

test('every reader gets an equal value, whatever the others do to theirs', () => {
  const leaves = [
    fc.string(),
    fc.date({ noInvalidDate: true }),
    fc.constant(undefined),
    fc.uint8Array().map(Buffer.from),
    fc.nat().map((n) => new Money(n)),
  ];
  const kinds = { withMap: true, withSet: true, withTypedArray: true };
  const key = fc.oneof(fc.string(), fc.constant('__proto__'));
  const values = fc.oneof(
    fc.anything({ values: leaves, ...kinds }),
    fc.anything({
      key,
      values: [...leaves, fc.array(fc.nat()).map((list) => new Money(list))],
      ...kinds,
      withNullPrototype: true,
      withSparseArray: true,
    }),
  );
  const property = fc.property(values, (value) => {
    const { take } = prepare(value);
    spoil(take());
    deepStrictEqual(take(), value);
  });
  fc.assert(property, { seed, numRuns: 1000 });
});

test('collections, bytes and simple types are copied without decoding, and the rest is shared', () => {
  const rows = [{ id: 1 }];
  const { take, decodeAgain } = prepare({
    rows,
    byName: new Map([['a', { at: new Date(1) }]]),
    roles: new Set(['reader']),
    hash: Buffer.from('hash'),
    price: new Money('1.50'),
  });
  expect(take().rows).toBe(take().rows);
  expect(take().hash.buffer.byteLength).toBe(4);
  expect(decodeAgain).not.toHaveBeenCalled();
});

test('a member of a set is still found by the field that names it', () => {
  const owner = { since: new Date(1) };
  const team = prepare({ owner, members: new Set([owner]) }).take();
  expect(team.members.has(team.owner)).toBe(true);
});

test('a type that decodes to a plain object keeps what is hidden on it', () => {
  const decode = (ms) => Object.defineProperty({ at: new Date(ms) }, 'isStamp', { value: true });
  const Stamp = { is: (value) => value.isStamp === true, encode: ({ at }) => at.getTime(), decode };
  expect(prepare([decode(1)], { Stamp }).take()[0].isStamp).toBe(true);
});

test('a type may decode to something circular', () => {
  function decode(name) {
    const index = new Map();
    return index.set(name, { index });
  }
  const Index = { is: (value) => value instanceof Map, encode: (index) => [...index.keys()][0], decode };
  const index = prepare(decode('root'), { Index }).take();
  expect(index.get('root').index).toBe(index);
});
