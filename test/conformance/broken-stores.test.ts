import { AssertionError } from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { ABSENT, UNGUARDED } from '../../src/store/contract.ts';
import { memoryStore } from '../../src/stores/in-process/store.ts';
import { storeChecks } from '../../src/testing.ts';
import { expectCaught } from './expect-caught.ts';

/** An in-process store with some members replaced. */
function broken(replace) {
  const inner = memoryStore();
  const bind = (object, names) => Object.fromEntries(names.map((name) => [name, object[name].bind(object)]));
  const sound = {
    ...inner,
    ...bind(inner, ['read', 'swap', 'scan']),
    bus: bind(inner.bus, ['publish', 'subscribe', 'reconnect', 'renew', 'announce', 'leave']),
    maxDataBytes: 100_000,
  };
  return { ...sound, ...replace(sound) };
}

const swapping = (change) => (sound) => ({ swap: (swaps) => sound.swap(swaps.map(change)) });
const drafting = (change) =>
  swapping((swap) => ({ ...swap, draft: swap.draft && { ...swap.draft, ...change(swap.draft) } }));
const replying = (change) => (sound) => ({
  read: async (...args) => change(await sound.read(...args)),
  swap: async (...args) => change(await sound.swap(...args)),
});

const checkThenWrite = (sound) => ({
  async swap(swaps) {
    const seen = await sound.read(swaps.map(({ name }) => name));
    const write = async (swap, index) =>
      seen[index].stamp === swap.expected || swap.expected === UNGUARDED
        ? (await sound.swap([{ ...swap, expected: UNGUARDED }]))[0]
        : seen[index];
    return Promise.all(swaps.map(write));
  },
});

/** Only batches of two or more swaps are changed. */
const batching = (change) => (sound) => ({
  async swap(swaps) {
    if (swaps.length === 1) return sound.swap(swaps);
    const seen = await sound.read(swaps.map(({ name }) => name));
    return sound.swap(swaps.map((swap, index) => ({ ...swap, ...change(swap, swaps, seen[index]) })));
  },
});
const batchDrafting = (change) =>
  batching(({ draft }, swaps) => ({ draft: draft && { ...draft, ...change(swaps) } }));
const batchUnguardedAs = (stampOf) =>
  batching(({ expected }, _swaps, seen) => (expected === UNGUARDED ? { expected: stampOf(seen) } : {}));

const writeThenRead = (sound) => ({
  async swap(swaps) {
    const results = await sound.swap(swaps);
    const seen = await sound.read(swaps.map(({ name }) => name));
    return results.map(({ wrote }, index) => ({ ...seen[index], wrote }));
  },
});

function joinReads(sound) {
  const flights = new Map();
  async function fly(names) {
    const seen = await sound.read(names);
    await sleep(1);
    flights.delete(String(names));
    return seen;
  }
  return {
    read(names, create) {
      if (create) return sound.read(names, create);
      if (!flights.has(String(names))) flights.set(String(names), fly(names));
      return flights.get(String(names));
    },
  };
}

const faults = [
  ['ignores the expected stamp', 'refuses a swap', swapping((swap) => ({ ...swap, expected: UNGUARDED }))],
  ['checks, then writes', 'several swaps replace', checkThenWrite],
  ['checks, then writes', 'contended counter', checkThenWrite],
  [
    'stamps by content',
    'never repeats a stamp',
    replying((all) => all.map((seen) => ({ ...seen, stamp: seen.data?.padEnd(12) ?? ABSENT }))),
  ],
  ['forgets guards', 'guarded record only', drafting(() => ({ guarded: false }))],
  [
    'rounds lifetimes up to seconds',
    'after ttlMs',
    drafting(({ ttlMs }) => ({ ttlMs: Math.ceil(ttlMs / 1000) * 1000 })),
  ],
  ['misreads long lifetimes', '40 days', drafting(({ ttlMs }) => ({ ttlMs: ttlMs > 2 ** 31 ? 1 : ttlMs }))],
  ['trims data', 'awkward data', drafting(({ data }) => ({ data: data.trim() }))],
  ['cuts large data', 'maxDataBytes', drafting(({ data }) => ({ data: data.slice(0, 65_535) }))],
  ['answers out of order', 'full batch of reads', replying((all) => all.toReversed())],
  [
    'always reports unwatched',
    'unwatched',
    replying((all) => all.map((seen) => ({ ...seen, unwatched: true }))),
  ],
  [
    'folds the case of names',
    'awkward names',
    (sound) => ({
      ...swapping((swap) => ({ ...swap, name: swap.name.toLowerCase() }))(sound),
      read: (names) => sound.read(names.map((name) => name.toLowerCase())),
    }),
  ],
  [
    'pages by offset',
    'each page is deleted',
    (sound) => ({
      async scan(prefix, cursor = '0') {
        const names = (await sound.scan(prefix)).names.slice(Number(cursor), Number(cursor) + 100);
        return { names, cursor: names.length === 100 ? String(Number(cursor) + 100) : undefined };
      },
    }),
  ],
  ['drops guards in a batch', 'guard of each', batchDrafting(() => ({ guarded: false }))],
  ['lets UNGUARDED override a guard in a batch', 'guard of each', batchUnguardedAs(({ stamp }) => stamp)],
  ['takes UNGUARDED for a stamp in a batch', 'guard of each', batchUnguardedAs(() => 'no such stamp')],
  [
    'gives a batch its first lifetime',
    'lifetime of each',
    batchDrafting((all) => ({ ttlMs: all[0].draft.ttlMs })),
  ],
  [
    'gives a batch its last lifetime',
    'lifetime of each',
    batchDrafting((all) => ({ ttlMs: all.at(-1).draft.ttlMs })),
  ],
  ['writes, then reads its reply', 'its own record', writeThenRead],
  ['lets a read join one in flight', 'earlier read is under way', joinReads],
  ['keeps members that left', 'lists the members', ({ bus }) => ({ bus: { ...bus, leave: async () => {} } })],
];

test.each(faults)('a store that %s fails "%s"', async (_fault, part, replace) => {
  const subject = (store) => ({ open: () => store, scan: true, bus: true });
  await expectCaught(part, subject(broken(() => ({}))), subject(broken(replace)));
});

test('a store that does not know its own resent write fails', async () => {
  const store = broken(() => ({}));
  const twice =
    (method) =>
    (...args) =>
      store[method](...args).then(() => store[method](...args));
  const openResending = () => ({ ...store, read: twice('read'), swap: twice('swap') });
  const check = storeChecks({ open: () => store, openResending }).find(({ name }) => name.includes('twice'));
  await expect(check.run()).rejects.toBeInstanceOf(AssertionError);
});

test('a bus or scan cannot go unchecked by mistake', async () => {
  await expect(storeChecks({ open: () => memoryStore() })[0].run()).rejects.toThrow('Pass scan: true');
  expect(() => storeChecks({ open: () => memoryStore(), buss: true })).toThrow('buss is unknown');
  expect(() => storeChecks({})).toThrow('open option must be a function');
});
