import fc from 'fast-check';
import { expect, test } from 'vitest';
import { absolute, afterWrite } from '../../src/store/moment.ts';
import { MAX_PREFIX_LENGTH, namespace, recordName } from '../../src/store/names.ts';
import { seed } from '../support/seed.ts';

const AWKWARD = ['%', '{', '\0', '#', ':', 'c', 'h', '%25', '%u800', '\ud800', '\udc00', '\ufffd', '語'];

test.each([
  ['users', '42', 'users:c#42'],
  ['a#b', 'a#b c', 'a%23b:c#a#b c'],
  ['{p}', '%{}\0', '%7bp%7d:c#%25%7b%7d%00'],
  ['p', '😀\ud83d', 'p:c#😀%u83d'],
  ['p', 'a'.repeat(160), `p:c#${'a'.repeat(160)}`],
  ['p', 'a'.repeat(1_000_000), 'p:c#%hzcduXJkU-5KBocfihNc-Z_GAmkiklyAOBG05zMcRLNA'],
])('names record %#', (prefix, key, name) => {
  expect(recordName(namespace(prefix, 'c'), key)).toBe(name);
});

test('no two prefixes, kinds and keys share a name, and no namespace starts another', () => {
  const texts = [...new Set(['', ...AWKWARD].flatMap((one) => AWKWARD.map((other) => one + other)))];
  const spaces = texts.flatMap((prefix) => ['c', 'cc'].map((kind) => namespace(prefix, kind)));
  const names = spaces.flatMap((space) => texts.map((key) => Buffer.from(recordName(space, key)).toString()));
  expect(new Set(names).size).toBe(names.length);
  expect(spaces.filter((one) => spaces.some((other) => other !== one && other.startsWith(one)))).toEqual([]);
});

test('every name is one that stores accept', () => {
  const textUpTo = (length) =>
    fc
      .tuple(
        fc.string({ unit: fc.constantFrom(...AWKWARD), minLength: 1 }),
        fc.integer({ min: 1, max: length }),
      )
      .map(([text, count]) => text.repeat(count).slice(0, count));
  const property = fc.property(textUpTo(MAX_PREFIX_LENGTH), textUpTo(400), (prefix, key) => {
    const name = recordName(namespace(prefix, 'kind'), key);
    expect(Buffer.byteLength(name)).toBeLessThanOrEqual(1024);
    expect(name).not.toMatch(/[{}\0\ud800-\udfff]/u);
  });
  fc.assert(property, {
    seed,
    numRuns: 500,
    examples: [['\ud800'.repeat(MAX_PREFIX_LENGTH), '語'.repeat(160)]],
  });
});

test('a moment counts from its write, unless it is absolute', () => {
  expect([afterWrite(0), afterWrite(250), 0, 700].map((moment) => absolute(moment, 1000))).toEqual([
    1000, 1250, 0, 700,
  ]);
});
