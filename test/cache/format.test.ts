import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { decodeEntry, encodeEntry } from '../../src/cache/entry/format.ts';
import { decodeTag } from '../../src/cache/tag-record.ts';
import { afterWrite } from '../../src/store/moment.ts';
import { namespace, recordName } from '../../src/store/names.ts';
import { seed } from '../support/seed.ts';

const seen = (data: string, now = 1000) => ({
  data,
  stamp: 'S',
  writtenAt: 1000,
  now,
  inherited: false,
  wrote: false,
});
const value = { payload: '{"a":1}', filledAt: 1000, freshMs: 60_000, graceMs: 0, shape: '', tags: [] };

// Stored by released versions. Add to these; never change them.
const golden = [
  ['1,60000,0,7,\n{"a":1}', { value }],
  ['1,0,0,0,{"lease":{"id":"","until":-2001,"tags":[]}}\n', { lease: { id: 'S', until: 3000, tags: [] } }],
  [
    '1,60000,500,7,{"filledAt":900,"shape":"v2","tags":[["t","V"]],"stale":{"until":-101,"forMs":100},' +
      '"backoff":{"until":1250},"lease":{"id":"L","until":2000,"tags":[["u","W"]],"awaited":true},' +
      '"writers":[{"id":"w","until":-2001}],"floor":{"version":"7","until":61000},"unversioned":{"until":62000},' +
      '"changed":{"until":1500,"lagMs":500},"cooldown":{"until":11000}}\n{"a":1}',
    {
      value: { ...value, filledAt: 900, graceMs: 500, shape: 'v2', tags: [['t', 'V']] },
      stale: { until: 1100, forMs: 100 },
      backoff: { until: 1250 },
      lease: { id: 'L', until: 2000, tags: [['u', 'W']], awaited: true },
      writers: [{ id: 'w', until: 3000 }],
      floor: { version: '7', until: 61_000 },
      unversioned: { until: 62_000 },
      changed: { until: 1500, lagMs: 500 },
      cooldown: { until: 11_000 },
    },
  ],
  [
    '1,0,0,0,{"unversioned":{"until":-60001,"precaution":true},"changed":{"until":-501,"lagMs":500,"precaution":true}}\n',
    {
      unversioned: { until: 61_000, precaution: true },
      changed: { until: 1500, lagMs: 500, precaution: true },
    },
  ],
] as const;

describe('format 1', () => {
  test.each(golden)('opens %j, and keeps all of it when rewriting', (data, entry) => {
    expect(decodeEntry(seen(data))).toEqual(entry);
    const rewritten = encodeEntry(decodeEntry(seen(data)), 1000);
    expect(decodeEntry({ ...seen(rewritten.data), stamp: 'later', writtenAt: 1001 })).toEqual(entry);
  });

  test('is what a plain fill writes', () => {
    expect(encodeEntry({ value: { ...value, filledAt: afterWrite(0) } }, 5)).toMatchObject({
      data: golden[0][0],
      ttlMs: 60_000,
    });
  });

  test('of tags opens', () => {
    expect(decodeTag(seen('1,5000'))).toEqual({ version: 'S', createdAt: 1000, until: 6000, original: true });
    expect(decodeTag(seen('1,8192,12.5,V'))).toEqual({
      version: 'V',
      createdAt: 12.5,
      until: 9192,
      original: false,
    });
  });

  test('of names stays, since an invalidation must find what an older release stored', () => {
    expect(recordName(namespace('app:users', 'c'), '42')).toBe('app:users:c#42');
  });
});

test('of an inherited record, only the markers count', () => {
  const { writers, floor, unversioned, changed, cooldown } = golden[2][1];
  expect(decodeEntry({ ...seen(golden[2][0]), inherited: true })).toEqual({
    writers,
    floor,
    unversioned,
    changed,
    cooldown,
  });
});

describe('damaged records', () => {
  const records = fc.constantFrom(...golden.map(([data]) => data));

  test('that are cut or extended never decode', () => {
    const damaged = fc.oneof(
      fc.tuple(records, fc.nat()).map(([data, at]) => data.slice(0, at % data.length)),
      fc.tuple(records, fc.string({ minLength: 1 })).map(([data, tail]) => data + tail),
      fc.string({ unit: 'binary' }),
    );
    fc.assert(
      fc.property(damaged, (data) => decodeEntry(seen(data)) === undefined),
      { seed, numRuns: 2000 },
    );
  });

  test('never crash the decoder, nor the encoder after it', () => {
    const spliced = fc
      .tuple(records, fc.nat(), fc.nat(12), fc.oneof(fc.json(), fc.string()))
      .map(
        ([data, at, count, text]) =>
          data.slice(0, at % data.length) + text + data.slice((at % data.length) + count),
      );
    const fields = fc.constantFrom(
      'filledAt',
      'shape',
      'tags',
      'stale',
      'lease',
      'writers',
      'floor',
      'changed',
      '__proto__',
    );
    const mistyped = fc.tuple(fields, fc.json()).map(([field, json]) => `1,9,0,1,{"${field}":${json}}\n1`);
    fc.assert(
      fc.property(fc.oneof(spliced, mistyped), (data) => {
        decodeTag(seen(data));
        const draft = encodeEntry(decodeEntry(seen(data)) ?? {}, 1000);
        expect(draft?.ttlMs ?? 1).toBeGreaterThanOrEqual(1);
      }),
      { seed, numRuns: 5000 },
    );
  });
});
