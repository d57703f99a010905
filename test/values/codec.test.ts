import { deepStrictEqual } from 'node:assert';
import { inspect } from 'node:util';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Codec } from '../../src/values/codec.ts';
import { fakeTimers } from '../support/fake-timers.ts';
import { Money, types } from '../support/money.ts';
import { seed } from '../support/seed.ts';

const codec = new Codec(types, { reloadable: true });
const lasting = new Codec(types);

function roundTrip(value, writer = codec) {
  const text = writer.encode(value, 'k');
  // Only a string that the cache keeps as it is may have line breaks.
  const isRaw = writer === codec && text.startsWith('T');
  expect(text).toMatch(isRaw ? /^[^\0\ud800-\udfff]+$/u : /^[^\0\r\n\ud800-\udfff]+$/u);
  return codec.decode(text, 'k');
}

describe('the stored forms', () => {
  test.each([
    ['{"id":1,"tags":["a"],"note":null}', { id: 1, tags: ['a'], note: null }],
    ['L[5,"Date"]', new Date(5)],
    ['L[0,"type:Money"]', new Money(0)],
    [
      'L[{"id":"7","gone":null,"note":null},["id","BigInt","gone","undefined"]]',
      { id: 7n, gone: undefined, note: null },
    ],
    [
      'L[[{"at":1},{"at":2},{"at":null},{"at":3}],[0,["at","Date"],1,0,3,0]]',
      [{ at: new Date(1) }, { at: new Date(2) }, { at: null }, { at: new Date(3) }],
    ],
    ['R-1', undefined],
    ['R[["bytes",1],[2,3],"Buffer","AP8="]', Buffer.from([0, 255])],
    ['R[{"n":1,"m":2},["BigInt","7"],["Map",3,-3],"k"]', { n: 7n, m: new Map([['k', Number.NaN]]) }],
    ['T<a href="/">\r\n', '<a href="/">\r\n'],
    ['T', ''],
    ['"\\u0000"', '\0'],
    ['"\\ud800"', '\ud800'],
  ])('%s', (text, value) => {
    expect(codec.encode(value, 'k')).toBe(text);
    deepStrictEqual(codec.decode(text, 'k'), value);
  });

  test.each([
    ['D["1970-01-01T00:00:00.005Z",[[]]]', new Date(5)],
    ['D[{"at":["1970-01-01T00:00:00.000Z"]},[["at",0]]]', { at: [new Date(0)] }],
    ['R[[1,2],["Date","1970-01-01T00:00:00.005Z"],["BigInt","1"]]', [new Date(5), 1n]],
    ['R[["type:Money",1],[2],0]', new Money(0)],
    ['"a\\n"', 'a\n'],
    [
      'R[[1,7],["fields",2],[3,4],true,[5],[6,-1],"__proto__",["BigInt","1"]]',
      [Object.fromEntries([['__proto__', undefined]]), 1n],
    ],
  ])('%s, for a value that cannot be loaded again', (text, value) => {
    expect(lasting.encode(value, 'k')).toBe(text);
    deepStrictEqual(codec.decode(text, 'k'), value);
  });

  test('a value that may not fit the store takes the shorter form', () => {
    const cramped = new Codec({}, { reloadable: true, safeLength: 1000 });
    const category = { text: 'x'.repeat(500) };
    const repeats = Array.from({ length: 100 }, (_, id) => ({ id: BigInt(id), category }));
    expect(cramped.encode(repeats, 'k').length).toBeLessThan(5000);
    const text = 'x'.repeat(1_000_000);
    expect(cramped.encode([1n, Array(1000).fill(text)], 'k').length).toBeLessThan(1_010_000);
    const numbers = [1n, Array.from({ length: 1000 }, (_, n) => n)];
    expect(cramped.encode(numbers, 'k')).toBe(codec.encode(numbers, 'k'));
  });

  test("writing leaves the caller's value as it was", () => {
    const make = () => ({ rows: [{ at: new Date(1), price: new Money(2) }], id: 3n });
    const value = make();
    codec.encode(value, 'k');
    deepStrictEqual(value, make());
  });
});

describe('comes back unchanged', () => {
  const cases = {
    'a date beside a string that looks like one': { date: new Date(0), text: new Date(0).toISOString() },
    'the last date': new Date(8.64e15),
    'numbers that JSON lacks': [2n ** 64n, Number.NaN, -0, Number.NEGATIVE_INFINITY],
    'every byte': Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)),
    'typed arrays': [
      new Uint8Array(0),
      new Uint8ClampedArray([1]),
      new BigInt64Array([-1n]),
      new Float64Array([0.1]),
    ],
    collections: new Map([
      [{ a: 1 }, new Set([new Date(1)])],
      ['__proto__', 1],
    ]),
    'rows that differ in what they hold': [
      { a: 1n },
      { a: new Date(1) },
      { a: '1' },
      { a: new Date(2) },
      { b: new Date(3) },
    ],
    'holes and undefined fields': { list: Object.assign(Array(3), { 1: 'x' }), field: undefined },
    'an object without a prototype': Object.assign(Object.create(null), { a: 1 }),
    'awkward text': { '\0\n\ud800': '\0\r\n\u2028\udc00😀\\\ud800' },
    "the codec's own markers": [
      'R-1',
      'D[0,[[]]]',
      'L[5,"Date"]',
      [5, 'Date'],
      ['BigInt', '7'],
      ['bytes', 1],
      ['type:Money', 1],
    ],
    'registered types': [new Money(0), new Money(undefined), new Money(new Money(5n))],
  };
  test.each(Object.entries(cases))('%s, in each form', (_name, value) => {
    for (const form of [value, [value, new Date(1)], [value, new Set()]])
      deepStrictEqual(roundTrip(form), form);
  });

  test('an invalid date', () => expect(roundTrip([new Date(Number.NaN)])[0].getTime()).toBeNaN());

  test('a value with a toJSON that is not a field', () => {
    const hide = (value) => Object.defineProperty(value, 'toJSON', { value: () => 'other' });
    expect([roundTrip(hide({ a: 1 })), roundTrip(hide([1]))]).toEqual([{ a: 1 }, [1]]);
  });

  test('a date, though the application has replaced its toJSON', () => {
    const replaced = vi.spyOn(Date.prototype, 'toJSON').mockReturnValue('1970-01-01T00:00:01Z');
    onTestFinished(() => replaced.mockRestore());
    for (const writer of [codec, lasting])
      expect(roundTrip({ at: new Date(1234) }, writer).at.getTime()).toBe(1234);
  });

  test('a value from another realm, or made under fake timers', () => {
    const foreign = runInNewContext('({ list: [new Date(1)], map: new Map([[1, new Uint8Array([2])]]) })');
    deepStrictEqual(roundTrip(foreign), { list: [new Date(1)], map: new Map([[1, new Uint8Array([2])]]) });
    const real = new Date(1);
    fakeTimers();
    expect(roundTrip([real, new Date(2)]).map(Number)).toEqual([1, 2]);
  });

  test('a view of bytes, without the rest of its buffer', () => {
    const view = new Uint16Array(10_000).fill(7).subarray(3, 5);
    expect(codec.encode(view, 'k').length).toBeLessThan(60);
    deepStrictEqual(roundTrip(view), new Uint16Array([7, 7]));
    expect(roundTrip(Buffer.from('pooled')).buffer.byteLength).toBe(6);
  });

  test.each([null, new Date(0), 1n, new Set()])(
    'a field named __proto__ beside %s, without touching a prototype',
    (other) => {
      const value = JSON.parse('{"__proto__":{"admin":true}}');
      const form = [value, Object.assign(Object.create(null), value), value, other];
      for (const each of [[value, other], form]) deepStrictEqual(roundTrip(each), each);
      expect({}.admin).toBeUndefined();
    },
  );

  test('a hidden way to print leaves the stored form as it is', () => {
    const row = Object.defineProperty({ id: 1n }, inspect.custom, { value: () => 'row' });
    expect(codec.encode(row, 'k')).toBe(codec.encode({ id: 1n }, 'k'));
  });

  test.each([null, new Date(0), 1n, new Set()])('a row with %s, less its own way to print', (field) => {
    deepStrictEqual(roundTrip([{ field, [inspect.custom]: () => 'row' }]), [{ field }]);
  });
});

describe('is refused with its path', () => {
  const cycle = { list: [] };
  cycle.list.push(cycle);
  test.each([
    ['value.a[1].run', { a: [0, { run() {} }] }],
    ['value', Symbol('s')],
    ['value.a', { a: { [Symbol('s')]: 1 } }],
    [
      'value[0]',
      [
        new (class Row {
          toJSON() {}
        })(),
      ],
    ],
    ['value.map', { map: new (class Index extends Map {})() }],
    ['value.list', { list: new (class Rows extends Array {})() }],
    ['value.k', new Map([['k', new Error('e')]])],
    ['value.pending', { pending: Promise.resolve() }],
    ['value.view', { view: new DataView(new ArrayBuffer(1)) }],
    ['value.(encoded)', new Money(() => {})],
    [`value${'.list[0]'.repeat(6)}`, cycle],
  ])('%s', (path, value) => {
    expect(() => codec.encode(value, 'k')).toThrow(
      expect.objectContaining({ code: 'UNSUPPORTED_VALUE', key: 'k', path }),
    );
  });
});

test.each([
  ['Symbol(secret)', { [Symbol('secret')]: 1 }],
  ['instance of Result. Copy it with [...rows]', new (class Result extends Array {})()],
])('a refusal says: %s', (advice, value) => {
  expect(() => codec.encode(value, 'k')).toThrow(advice);
});

test.each([
  '',
  '{"secret":',
  'R{"a":1}',
  'R[["type:Unknown",1],[2],0]',
  'R[["bytes",1],[2,3],"Function","AA=="]',
  'R[{"__proto__":1},{}]',
  'R[["fields",1],[2,3],true,"secret"]',
  'L[{"a":"secret"},["a","Date"]]',
  'L[{"a":1e99},["a","Date"]]',
  'L[{"a":1},["a","BigInt"]]',
  'L[{"a":1},["a","undefined"]]',
  'L[{"a":1},["b","Date"]]',
  'L[{"a":1},["a",0]]',
  'L[{"a":1},["a"]]',
  'L[{"a":1}]',
  'L[{},["__proto__","type:Money"]]',
  'L["secret","constructor"]',
  'L["secret","type:Unknown"]',
  'D[{},[["__proto__","secret"]]]',
  'D[{"a":"secret"},[["a"]]]',
])('reports %j as damaged, without quoting it', (text) => {
  const message = expect.not.stringContaining('secret');
  expect(() => codec.decode(text, 'k')).toThrow(
    expect.objectContaining({ code: 'DAMAGED_RECORD', key: 'k', message }),
  );
});

describe('properties', () => {
  const text = fc.oneof(
    fc.string(),
    fc.string({ unit: fc.constantFrom('\0', '\n', '\\', '"', '<', '\ud800', '\udc00') }),
  );
  const key = fc.oneof(text, text, fc.constant('__proto__'));
  const leaves = [text, fc.double(), fc.boolean(), fc.constant(null), fc.date({ noInvalidDate: true })];
  const values = fc.oneof(
    fc.jsonValue(),
    fc.anything({ key, values: leaves }),
    fc.anything({
      key,
      values: [
        text,
        fc.date({ noInvalidDate: true }),
        fc.bigInt(),
        fc.constant(undefined),
        fc.nat().map((n) => new Money(n)),
      ],
    }),
    fc.anything({
      key,
      values: [
        ...leaves,
        fc.constant(undefined),
        fc.uint8Array().map(Buffer.from),
        fc.nat().map((n) => new Money(n)),
      ],
      withBigInt: true,
      withMap: true,
      withSet: true,
      withNullPrototype: true,
      withTypedArray: true,
      withSparseArray: true,
    }),
  );

  test.each([
    ['the cache', codec],
    ['a map', lasting],
  ])('every supported value comes back from %s', (_name, writer) => {
    fc.assert(
      fc.property(values, (value) => deepStrictEqual(roundTrip(value, writer), value)),
      { seed, numRuns: 1000 },
    );
  });

  test('damaged text is decoded or reported, and pollutes nothing', () => {
    const property = fc.property(
      values,
      fc.nat(),
      fc.nat(5),
      fc.string({ maxLength: 3 }),
      (value, place, cut, junk) => {
        const whole = codec.encode(value, 'k');
        const at = place % whole.length;
        try {
          codec.decode(whole.slice(0, at) + junk + whole.slice(at + cut), 'k');
        } catch (error) {
          expect(error.code).toBe('DAMAGED_RECORD');
        }
        expect(Object.keys(Object.prototype)).toEqual([]);
      },
    );
    fc.assert(property, { seed, numRuns: 1000 });
  });
});
