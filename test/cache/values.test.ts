import { expect, test } from 'vitest';
import { memoryStore, UNGUARDED } from '../../src/index.ts';
import { Money, types } from '../support/money.ts';
import { describeStores, uniquePrefix } from '../support/stores.ts';
import { cacheOn, inProcess, instances, never, pair } from './helpers.ts';

const samples = () => [
  undefined,
  null,
  '',
  ' <p title="é">😀\r\nEND\r\n',
  'NUL \0',
  'half \ud800',
  0,
  [
    { id: 1n, at: new Date(5), gone: undefined },
    { id: 2n, at: new Date(6), gone: undefined },
  ],
  { at: new Date(5), text: '1970-01-01T00:00:00.005Z' },
  { big: 2n ** 70n, nan: Number.NaN, gone: undefined, odd: '\0\n\ud800😀' },
  [
    Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)),
    new Uint8Array([1, 2]),
    new Float64Array([0.5]),
  ],
  new Map([[1, new Set(['a'])]]),
  { price: new Money(5n) },
  '1,0,0,0,{"lease":{"id":"","until":-2001,"tags":[]}}\n',
];

describeStores('values and keys', (context) => {
  test("the loader's caller, a waiter and a hit get equal values", async () => {
    const [a, b] = await pair(context, { types });
    for (const [index, sample] of samples().entries()) {
      const together = await Promise.all([a, a, b].map((cache) => cache.get(`k${index}`, () => sample)));
      for (const value of [...together, await b.get(`k${index}`, never)])
        expect(value).toStrictEqual(samples()[index]);
    }
  });

  test('awkward keys work, and stay distinct', async () => {
    const long = 'x'.repeat(4999);
    const keys = [
      ' ',
      'a b',
      'a\r\nget b',
      '{',
      '}',
      '{}',
      '{a}b',
      '%7b',
      '\0',
      '\ud800',
      '\ud801',
      '\ufffd',
    ];
    keys.push('語'.repeat(160), '語'.repeat(200), `${long}a`, `${long}b`, '__proto__', "'; --", '*');
    const [a, b] = await pair(context, { prefix: uniquePrefix('{語 #\n') });
    await Promise.all(keys.map((key, index) => a.get(key, () => index, { tags: key.slice(-500) })));
    expect(await b.getMany(keys, never)).toEqual(keys.map((_, index) => index));
    await b.invalidate(keys);
    expect(await a.getMany(keys, () => new Map())).toEqual(keys.map(() => undefined));
  });

  test('a large value is cached where it fits, and else returned and reported', async () => {
    const store = await context.open();
    const cache = cacheOn(store, { prefix: uniquePrefix() });
    const large = 'é'.repeat(600_000);
    const [read, neighbour] = await Promise.all([
      cache.read('large', () => large),
      cache.read('small', () => 1),
    ]);
    const fits = store.maxDataBytes > 1_300_000;
    expect([read.value === large, read.source, neighbour.source]).toEqual([
      true,
      fits ? 'filled' : 'uncached',
      'filled',
    ]);
    expect(cache.errors.map(({ code }) => code)).toEqual(fits ? [] : ['VALUE_TOO_LARGE']);
    expect((await cache.inspect('large')).lease).toBeUndefined();
  });

  test.each([
    ['cut short', '1,60000,0,5,\n123'],
    ['of an unknown format', '2,60000,0,3,\n123'],
    ['with an unreadable value', '1,60000,0,3,\n{"a'],
    ['with unreadable markers', '1,60000,0,3,{"lease":7}\n123'],
  ])('a record %s is a miss, reported once and repaired', async (_, data) => {
    const store = await context.open();
    const prefix = uniquePrefix();
    await store.swap([{ name: `${prefix}:c#k`, expected: UNGUARDED, draft: { data, ttlMs: 60_000 } }]);
    const cache = cacheOn(store, { prefix });
    expect((await cache.inspect('k')).state).toBe('damaged');
    expect(await cache.read('k', () => 'good')).toMatchObject({ value: 'good', source: 'filled' });
    expect(await cache.get('k', never)).toBe('good');
    expect(cache.errors).toMatchObject([{ code: 'DAMAGED_RECORD', key: 'k' }]);
  });
});

test('no caller can change what another gets', async () => {
  const cache = cacheOn(inProcess().store);
  const make = () => ({ nested: { n: 1 }, at: new Date(1), bytes: Buffer.from([1]) });
  const spoil = (value) => {
    value.nested.n++;
    value.at.setTime(9);
    value.bytes[0]++;
  };
  const own = make();
  const [first, second] = await Promise.all([cache.get('k', () => own), cache.get('k', never)]);
  spoil(own);
  expect(first).toEqual(make());
  spoil(first);
  spoil(await cache.get('k', never));
  expect([second, await cache.get('k', never)]).toEqual([make(), make()]);
});

test('a value that would not come back is refused with its path', async () => {
  const cache = cacheOn(inProcess().store);
  await expect(cache.get('k', () => ({ items: [{ price: new Money(1n) }] }))).rejects.toMatchObject({
    code: 'UNSUPPORTED_VALUE',
    key: 'k',
    path: 'value.items[0].price',
  });
});

test.each([[[1]], [new Date(0)], [new Map()], [new Set()]])(
  'fields added to a built-in are refused, not dropped',
  async (rows) => {
    const load = () => ({ rows: Object.assign(rows, { total: 5 }) });
    await expect(cacheOn(inProcess().store).get('k', load)).rejects.toMatchObject({ path: 'value.rows' });
  },
);

test('a value of a type that this process lacks is a miss', async () => {
  const [knowing, unknowing] = await instances(inProcess(), { types }, {});
  await knowing.get('k', () => new Money(1n));
  expect(await unknowing.get('k', () => 'plain')).toBe('plain');
  expect(unknowing.errors).toMatchObject([{ code: 'DAMAGED_RECORD' }]);
});

test('prefixes and keys never run together', async () => {
  const store = memoryStore();
  const pairs = [
    ['a', 'b:c#k'],
    ['a:c#b', 'k'],
    ['a:c', '#k'],
    ['a', 'k'],
    ['a%23', 'k'],
    ['a#', 'k'],
  ];
  const values = await Promise.all(
    pairs.map(([prefix, key], index) => cacheOn(store, { prefix }).get(key, () => index)),
  );
  expect(values).toEqual([0, 1, 2, 3, 4, 5]);
});

test('a set that outgrows the store with the tags that it inherits only invalidates', async () => {
  const maxDataBytes = 10_000;
  const store = Object.assign(memoryStore(), { maxDataBytes });
  const cache = cacheOn(store, { versionOf: (row) => row.v });
  const tags = Array.from({ length: 20 }, (_, index) => String(index).padEnd(150, '.'));
  await cache.get('k', () => ({ v: 1 }), { tags });
  expect(await cache.set('k', { v: 2, text: 'x'.repeat(7500) })).toBe(false);
  expect(cache.errors.map(({ code }) => code)).toEqual(['VALUE_TOO_LARGE']);
  expect(await cache.get('k', () => ({ v: 2 }))).toEqual({ v: 2 });
});
