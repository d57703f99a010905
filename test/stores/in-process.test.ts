import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { UNGUARDED } from '../../src/store/contract.ts';
import { memoryStore } from '../../src/stores/in-process/store.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const namesOf = (count, stem = 'n') => Array.from({ length: count }, (_, index) => `${stem}${index}`);
const held = async (store) => (await store.scan('')).names.toSorted();

function put(store, names, draft = {}) {
  const full = { data: 'x', ttlMs: 60_000, ...draft };
  return store.swap(names.map((name) => ({ name, expected: UNGUARDED, draft: full })));
}

test('evicts the least recently used record at maxEntries', async () => {
  const store = memoryStore({ maxEntries: 3 });
  await put(store, ['a', 'b', 'c']);
  await store.read(['a']);
  await put(store, ['d']);
  expect(await held(store)).toEqual(['a', 'c', 'd']);
});

test('evicts at maxBytes', async () => {
  const store = memoryStore({ maxBytes: 10_000 });
  await put(store, namesOf(10), { data: 'x'.repeat(3000) });
  expect(await held(store)).toEqual(['n7', 'n8', 'n9']);
});

test('keeps the largest record, though its text takes two bytes a character', async () => {
  const store = memoryStore({ maxBytes: 4096 });
  await put(store, ['a', 'b'], { data: `語${'x'.repeat(store.maxDataBytes - 3)}` });
  expect(await held(store)).toEqual(['b']);
});

test('never evicts a durable record, and refuses one too many', async () => {
  const store = memoryStore({ maxEntries: 2 });
  const results = await put(store, ['a', 'b', 'c'], { durable: true });
  expect(results.map((result) => result.wrote ?? result.message)).toEqual([
    true,
    true,
    expect.stringMatching(/full/),
  ]);
  await put(store, namesOf(100));
  expect(await held(store)).toEqual(['a', 'b', 'n98', 'n99']);
  expect((await put(store, ['a'], { durable: true }))[0].wrote).toBe(true);
});

test('keeps the old record when a durable one has no room to grow, and counts freed bytes', async () => {
  const store = memoryStore({ maxBytes: 4096 });
  const large = { durable: true, data: 'x'.repeat(2000) };
  await put(store, ['a'], large);
  await put(store, ['b'], { durable: true, data: 'small' });
  expect((await put(store, ['b'], large))[0]).toBeInstanceOf(Error);
  expect((await store.read(['b']))[0].data).toBe('small');
  await put(store, ['a']);
  expect((await put(store, ['b'], large))[0].wrote).toBe(true);
  expect(store.size).toBe(2);
});

test('lets a durable record grow by a few bytes when it is full, but not for ever', async () => {
  const store = memoryStore({ maxBytes: 4096 });
  const putOf = async (name, length) =>
    (await put(store, [name], { durable: true, data: 'x'.repeat(length) }))[0];
  await putOf('a', 1);
  expect((await putOf('b', 4096 - 2 * 301 - 1)).wrote).toBe(true);
  expect(await putOf('a', 100)).toBeInstanceOf(Error);
  expect((await putOf('a', 60)).wrote).toBe(true);
  expect((await putOf('a', 120)).wrote).toBe(true);
  expect(await putOf('a', 180)).toBeInstanceOf(Error);
});

test('finds room among expired durable records before the sweep does', async () => {
  const store = memoryStore({ maxEntries: 3000 });
  await put(store, ['lasting'], { durable: true });
  for (const round of namesOf(4)) {
    const results = await put(store, namesOf(2999, round), { durable: true, ttlMs: 10 });
    expect(results.filter((result) => !result.wrote)).toEqual([]);
    vi.advanceTimersByTime(10);
  }
  expect((await store.read(['lasting']))[0].data).toBe('x');
});

test('expires to the millisecond under fake timers', async () => {
  const store = memoryStore();
  await put(store, ['a'], { ttlMs: 500 });
  vi.advanceTimersByTime(499);
  expect((await store.read(['a']))[0].data).toBe('x');
  vi.advanceTimersByTime(1);
  expect((await store.read(['a']))[0].data).toBeUndefined();
});

test('sweeps a bounded number of records at a time, and stops when it is empty', async () => {
  const store = memoryStore();
  expect(vi.getTimerCount()).toBe(0);
  await put(store, namesOf(25_000), { ttlMs: 10 });
  await put(store, namesOf(5000, 'd'), { ttlMs: 10, durable: true });
  await put(store, ['lasting'], { ttlMs: 5000 });
  vi.advanceTimersByTime(1000);
  expect(store.size).toBe(10_001);
  vi.advanceTimersByTime(1000);
  expect(await held(store)).toEqual(['lasting']);
  vi.advanceTimersByTime(3000);
  expect([store.size, vi.getTimerCount()]).toEqual([0, 0]);
});

test('does not keep the process alive', async () => {
  vi.useRealTimers();
  const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;
  const before = timers();
  const writing = put(memoryStore(), ['a']);
  expect(timers()).toBe(before);
  await writing;
});

test.each([
  [{ maxEntries: 0 }, 'maxEntries'],
  [{ maxEntries: 1.5 }, 'maxEntries'],
  [{ maxEntries: Number.POSITIVE_INFINITY }, 'maxEntries'],
  [{ maxBytes: '1mb' }, 'maxBytes'],
  [{ maxBytes: 100 }, 'maxBytes'],
  [{ max: 10 }, 'max'],
])('refuses the options %j', (options, option) => {
  expect(() => memoryStore(options)).toThrow(expect.objectContaining({ code: 'INVALID_OPTION', option }));
});
