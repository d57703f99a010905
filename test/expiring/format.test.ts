import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { MAX_TTL_MS } from '../../src/common/checks.ts';
import { LeaseKitError } from '../../src/errors.ts';
import {
  BARE_HEADER_BYTES,
  DAMAGED,
  FULL_HEADER_BYTES,
  formatRecord,
  MAX_RECEIPTS,
  parseRecord,
} from '../../src/expiring/record.ts';
import { UNGUARDED } from '../../src/store/contract.ts';
import { memoryStore } from '../../src/stores/in-process/store.ts';
import { seed } from '../support/seed.ts';
import { altered, mapOn } from './helpers.ts';

const writtenAt = 1_800_000_000_000.75;
const golden = {
  'x1 -60001 0\n"code"': { entry: { payload: '"code"', deadline: 1_800_000_060_000 }, receipts: [] },
  'x1 1800000000500 1800000000500 AAAAAAAAAAAA:7:1799999999000 b-_bbbbbbbbb:1:-1\n42': {
    entry: { payload: '42', deadline: 1_800_000_000_500 },
    receipts: [
      { writer: 'AAAAAAAAAAAA', serial: 7, at: 1_799_999_999_000 },
      { writer: 'b-_bbbbbbbbb', serial: 1, at: 1_800_000_000_000 },
    ],
  },
  'x1 0 0 AAAAAAAAAAAA:8:-1\n': { receipts: [{ writer: 'AAAAAAAAAAAA', serial: 8, at: 1_800_000_000_000 }] },
  'x1 -60001 1800000000000\n"landed too late"': { receipts: [] },
  'x2 -60001 0\n"a later format"': DAMAGED,
  '': DAMAGED,
};

test.each(Object.entries(golden))('reads %j', (data, record) => {
  expect(parseRecord({ data, writtenAt })).toEqual(record);
});

test('writes the golden form, under the golden name', async () => {
  const store = altered(memoryStore(), { local: false });
  const swap = vi.spyOn(store, 'swap');
  await mapOn(store, { prefix: 'otp', ttlMs: 60_000 }).set('k', 'code');
  const draft = {
    data: expect.stringMatching(/^x1 -60001 \d{13} [\w-]{12}:1:-1\n"code"$/),
    ttlMs: 60_000,
    durable: true,
  };
  expect(swap.mock.calls[0][0]).toEqual([{ name: 'otp:x#k', expected: '', draft }]);
});

test('the largest header fits the room that is kept for it', () => {
  const most = 10 ** 15 - 1;
  const entry = { payload: '1', deadline: -1 - MAX_TTL_MS };
  const receipts = Array(MAX_RECEIPTS).fill({ writer: 'w'.repeat(12), serial: most, at: most });
  expect(formatRecord({ entry, receipts: [] }, most).length).toBeLessThan(BARE_HEADER_BYTES);
  const data = formatRecord({ entry, receipts }, most);
  expect(data.length).toBeLessThan(FULL_HEADER_BYTES);
  expect(parseRecord({ data, writtenAt }).receipts).toEqual(receipts);
});

const intact = 'x1 -600001 0 AAAAAAAAAAAA:7:1799999999000 bbbbbbbbbbbb:1:-1\n';
const damaged = fc
  .tuple(
    fc.constantFrom('42', '{"a":[1]}', 'R[["BigInt","1"]]'),
    fc.nat(70),
    fc.nat(70),
    fc.string({ maxLength: 4 }),
  )
  .map(
    ([payload, at, cut, junk]) => (intact + payload).slice(0, at) + junk + (intact + payload).slice(at + cut),
  )
  .filter(Boolean);

test('on any damaged record a call answers or names the fault, and set repairs it', async () => {
  const store = altered(memoryStore(), { local: false });
  const map = mapOn(store, { prefix: 'p', onError() {} });
  const methods = fc.constantFrom('get', 'touch', 'take', 'increment', 'delete');
  const property = fc.asyncProperty(damaged, methods, async (data, method) => {
    await store.swap([{ name: 'p:x#k', expected: UNGUARDED, draft: { data, ttlMs: 600_000 } }]);
    const outcome = await map[method]('k').catch((error) => error);
    if (outcome instanceof Error) {
      expect(outcome).toBeInstanceOf(LeaseKitError);
      expect(outcome.code).toMatch(/^(DAMAGED_RECORD|INVALID_ARGUMENT)$/);
      expect((await store.read(['p:x#k']))[0].data).toBe(data);
    }
    await map.set('k', 'repaired');
    expect(await map.get('k')).toBe('repaired');
  });
  await fc.assert(property, { seed, numRuns: 500 });
});
