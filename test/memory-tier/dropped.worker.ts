// Drops caches without closing them, and collects garbage until what they held is gone.
import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { LeaseCache, memoryStore } from '../../src/index.ts';
import { gate } from '../support/gate.ts';

const store = memoryStore();
const open = (options = {}) =>
  new LeaseCache({ store, prefix: 'p', ttlMs: 600_000, memory: true, ...options });
const members = async () => (await store.bus.announce('p:g#members', '', false))?.members.length ?? 0;

async function collectUntil(isDone: () => boolean | Promise<boolean>) {
  do {
    await nextTurn();
    globalThis.gc();
    await nextTurn();
  } while (!(await isDone()));
}

/** A member that has also announced and waited, and so holds each kind of subscription. */
async function useAndDrop(kept: LeaseCache, loading: Promise<string>) {
  // Every part of a cache reaches its handler, so that is collected last.
  const onError = handler();
  const cache = open({ onError });
  await cache.get('k', () => 1);
  await cache.invalidate('k');
  const other = gate();
  const held = kept.get('held', () => other.wait().then(() => 1));
  await other.reached;
  const waiting = cache.get('held', () => 2);
  await nextTurn();
  other.open();
  await Promise.all([held, waiting]);
  assert.equal(await members(), 2);
  return { parts: new WeakRef(onError), underWay: cache.read('slow', () => loading) };
}

function handler() {
  return (error: Error) => console.error(error);
}

const scenarios = {
  async used() {
    const kept = open();
    await kept.get('k', () => 1);
    const load = gate();
    const { parts, underWay } = await useAndDrop(
      kept,
      load.wait().then(() => 'late'),
    );
    await collectUntil(async () => (await members()) === 1);
    load.open();
    const { value, source } = await underWay;
    assert.deepEqual([value, source], ['late', 'filled']);
    await collectUntil(() => !parts.deref());
    for (let read = 0; read < 2; read++) await kept.get('k', () => 1);
    assert.equal((await kept.read('k', () => 1)).source, 'memory');
  },

  async unused() {
    const reference = (() => {
      const cache = open({ onError: () => cache.stats() });
      return new WeakRef(cache);
    })();
    await collectUntil(() => !reference.deref());
  },
};

await scenarios[process.argv[2]]();
process.send('done', () => process.disconnect());
