import { setImmediate as nextTurn } from 'node:timers/promises';
import { test } from 'vitest';
import { runExample } from '../expiring/doc-example.ts';
import { fakeTimers } from '../support/fake-timers.ts';
import { expectCaught } from './expect-caught.ts';

const { mapStore } = runExample('writing-a-store.md', 'A complete example');

/** The manual's store, which purges an expired row when it meets one, with some members replaced. */
function broken(replace) {
  const rows = new Map();
  const sound = mapStore(rows);
  const store = { ...sound, ...replace(sound, rows) };
  return { open: () => store };
}

const hasExpired = (row) => row && row.writtenAt + row.ttlMs <= Date.now();

function setLifetime(row, draft) {
  if (row && draft) row.ttlMs = Date.now() - row.writtenAt + draft.ttlMs;
}

const swapIgnoresExpiry = (sound, rows) => ({
  swap(swaps) {
    for (const { name } of swaps)
      if (hasExpired(rows.get(name))) setLifetime(rows.get(name), { ttlMs: 1000 });
    return sound.swap(swaps);
  },
});

const purgeBlindly = (sound, rows) => ({
  async read(names, create) {
    const expired = names.filter((name) => hasExpired(rows.get(name)));
    await nextTurn();
    for (const name of expired) rows.delete(name);
    return sound.read(names, create);
  },
});

const createSetsLifetime = (sound, rows) => ({
  async read(names, create) {
    const seen = await sound.read(names, create);
    for (const name of names) setLifetime(rows.get(name), create);
    return seen;
  },
});

const refusalSetsLifetime = (sound, rows) => ({
  async swap(swaps) {
    const seen = await sound.swap(swaps);
    for (const { name, draft } of swaps) setLifetime(rows.get(name), draft);
    return seen;
  },
});

test.each([
  ['ignores expiry in a swap', 'expired record as absent', swapIgnoresExpiry],
  ['ignores expiry in a swap', 'expired record to a refused swap', swapIgnoresExpiry],
  ['reads an expired row, then deletes the name', 'remove a write that races it', purgeBlindly],
  ['sets the lifetime on every creating read', 'not shorten a lifetime', createSetsLifetime],
  ['sets the lifetime on every creating read', 'not extend a lifetime', createSetsLifetime],
  ['sets the lifetime on a refused swap', 'not shorten a lifetime', refusalSetsLifetime],
  ['sets the lifetime on a refused swap', 'not extend a lifetime', refusalSetsLifetime],
])('a store that %s fails "%s"', (_fault, part, replace) => {
  // This clock stands still during a stall. A check lets a store pass if its record ends too soon to judge.
  fakeTimers({ toFake: ['Date'], shouldAdvanceTime: true });
  return expectCaught(
    part,
    broken(() => ({})),
    broken(replace),
  );
});
