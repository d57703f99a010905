import { AssertionError } from 'node:assert';
import { expect, test } from 'vitest';
import { ABSENT, UNGUARDED } from '../../src/store/contract.ts';
import { memoryStore } from '../../src/stores/in-process/store.ts';
import { storeChecks } from '../../src/testing.ts';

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
  ['keeps members that left', 'lists the members', ({ bus }) => ({ bus: { ...bus, leave: async () => {} } })],
];

function checkNamed(part, store) {
  const checks = storeChecks({ open: () => store, scan: true, bus: true }).filter(({ name }) =>
    name.includes(part),
  );
  expect(checks).toHaveLength(1);
  return checks[0];
}

test.each(faults)('a store that %s fails "%s"', async (_fault, part, replace) => {
  await checkNamed(
    part,
    broken(() => ({})),
  ).run();
  await expect(checkNamed(part, broken(replace)).run()).rejects.toBeInstanceOf(AssertionError);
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
