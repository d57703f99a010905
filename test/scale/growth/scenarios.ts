import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LeaseCache } from '../../../src/index.ts';
import { gate } from '../../support/gate.ts';
import type { World } from './world.ts';

export interface Scenario {
  name: string;
  /** The size is ten times this in the large run. */
  usual: number;
  /** Sets the scene, and gives the work to measure. That throws if a count or a value is wrong. */
  prepare(world: World, size: number): Promise<() => Promise<void>>;
}

const range = (size: number, from = 0) => Array.from({ length: size }, (_, index) => String(from + index));
const row = (key: string) => ({ id: key, name: `user ${key}` });
const loadMany = async (keys: readonly string[]) => new Map(keys.map((key) => [key, row(key)]));
const load = async ({ key }: { key: string }) => row(key);
const mustNotLoad = () => assert.fail('a cached key was loaded again');

/** Asserts how many reads each source has answered, and that no other has answered any. */
function assertSources(cache: LeaseCache, expected: Record<string, number>) {
  const counted = Object.fromEntries(Object.entries(cache.stats().sources).filter(([, count]) => count > 0));
  assert.deepEqual(counted, expected, `sources: ${JSON.stringify(counted)}`);
}

function assertRows(keys: string[], values: ({ id: string } | undefined)[]) {
  assert(values.length === keys.length && keys.every((key, at) => values[at]?.id === key), 'wrong values');
}

async function inPages(size: number, each: (keys: string[]) => Promise<unknown>) {
  for (let from = 0; from < size; from += 500) await each(range(Math.min(500, size - from), from));
}

const fill = (cache: LeaseCache, size: number, options = {}) =>
  inPages(size, (keys) => cache.getMany(keys, loadMany, options));

/** Looks at a hundred keys spread over the range, and at the last. */
async function assertGone(cache: LeaseCache, size: number) {
  const keys = range(101).map((step) => String(Math.floor((Number(step) * (size - 1)) / 100)));
  for (const found of await Promise.all(keys.map((key) => cache.inspect(key)))) {
    assert.equal(found.state, 'absent', 'a value outlived its invalidation');
  }
}

const manyKeys: Scenario = {
  name: 'keys filled, then read',
  usual: 100_000,
  async prepare(world, size) {
    const cache = world.cache();
    return async () => {
      await inPages(size, (keys) => Promise.all(keys.map((key) => cache.get(key, load))));
      await inPages(size, async (keys) =>
        assertRows(keys, await Promise.all(keys.map((key) => cache.get(key, mustNotLoad)))),
      );
      assertSources(cache, { hit: size, filled: size });
    };
  },
};

function getMany(kind: 'misses' | 'hits', tags: boolean, memory: boolean): Scenario {
  const options = tags ? { tags: (key: string) => ['all', `row:${key}`] } : {};
  return {
    name: `getMany of ${kind}${tags ? ', tags' : ''}${memory ? ', memory' : ''}`,
    usual: 10_000,
    async prepare(world, size) {
      const [cache, keys] = [world.cache({ memory }), range(size)];
      if (kind === 'misses') {
        return async () => {
          assertRows(keys, await cache.getMany(keys, loadMany, options));
          assertSources(cache, { filled: size });
        };
      }
      await fill(world.cache({ memory }, 1), size, options);
      return async () => {
        for (let round = 0; round < 2; round++)
          assertRows(keys, await cache.getMany(keys, mustNotLoad, options));
        const { hit, memory } = cache.stats().sources;
        assert.equal(hit + memory, 2 * size);
      };
    },
  };
}

function waiters(where: 'local' | 'remote'): Scenario {
  return {
    name: `waiters, ${where}`,
    usual: 1000,
    async prepare(world, size) {
      const holder = world.cache();
      const cache = where === 'local' ? holder : world.cache({}, 1);
      return async () => {
        const loading = gate();
        const first = holder.get('key', () => loading.wait().then(() => row('key')));
        await loading.reached;
        const all = Promise.all(range(size).map(() => cache.get('key', mustNotLoad)));
        // Long enough for the lease to need renewing.
        await Promise.race([all, sleep(1000)]);
        loading.open();
        assertRows(new Array(size + 1).fill('key'), [await first, ...(await all)]);
        assert.equal(holder.stats().sources.filled, 1, 'the lease was lost');
      };
    },
  };
}

const waitersOnManyKeys: Scenario = {
  name: 'waiters, remote, a key each',
  usual: 1000,
  async prepare(world, size) {
    const [holder, cache, keys] = [world.cache(), world.cache({}, 1), range(size)];
    return async () => {
      const [allLoading, loading] = [gate(), gate()];
      let loads = 0;
      const hold = async ({ key }: { key: string }) => {
        if (++loads === size) allLoading.open();
        await loading.wait();
        return row(key);
      };
      const held = Promise.all(keys.map((key) => holder.get(key, hold)));
      await allLoading.wait();
      const all = Promise.all(keys.map((key) => cache.get(key, load)));
      await sleep(1000);
      loading.open();
      for (const values of [await held, await all]) assertRows(keys, values);
      assertSources(holder, { filled: size });
      assert.equal(cache.stats().loads, 0, 'a key was loaded twice');
    };
  },
};

function caches(memory: boolean): Scenario {
  return {
    name: `caches on one connection${memory ? ', memory' : ''}`,
    usual: 100,
    prepare: async (world, size) => async () => {
      const use = async (suffix: string) => {
        const cache = world.cache({ memory }, 0, suffix);
        for (const version of [1, 2]) {
          for (let read = 0; read < 3; read++) assert.equal(await cache.get('key', () => version), version);
          await cache.invalidate('key');
        }
        assert.equal(cache.stats().sources.filled, 2, 'a lease was lost');
        assert.equal(cache.stats().loads, 2, 'a cached key was loaded again');
      };
      await Promise.all(range(size).map(use));
      await sleep(1000);
    },
  };
}

function change(
  name: string,
  memory: boolean,
  run: (cache: LeaseCache, keys: string[]) => Promise<void>,
): Scenario {
  return {
    name: `${name}${memory ? ', memory' : ''}`,
    usual: 10_000,
    async prepare(world, size) {
      const [writer, reader, keys] = [world.cache({ memory }), world.cache({ memory }, 1), range(size)];
      await fill(reader, size);
      if (memory) await fill(reader, size);
      return async () => {
        await run(writer, keys);
        await assertGone(reader, size);
        assert.equal(await reader.get(keys[size - 1], () => 'new'), 'new');
      };
    },
  };
}

async function write(cache: LeaseCache, keys: string[]) {
  await cache.write(keys, async ({ signal }) => {
    for (const key of [keys[0], keys[keys.length - 1]]) {
      assert.equal((await cache.read(key, load)).source, 'uncached', 'the write lease had lapsed');
    }
    await sleep(1000);
    assert(!signal.aborted, 'the write lease was lost');
  });
}

const lockWaiters: Scenario = {
  name: 'lock waiters',
  usual: 1000,
  async prepare(world, size) {
    const sides = [world.locks(0), world.locks(1)];
    return async () => {
      let [holders, lastFence, served] = [0, 0, 0];
      const work = async ({ fence }: { fence: number }) => {
        assert(++holders === 1 && fence > lastFence, 'two holders, or a fence that fell');
        lastFence = fence;
        await null;
        holders--;
        served++;
      };
      // They are served one after another, so the last one's wait is as long as the whole run.
      const options = { waitMs: 600_000 };
      await Promise.all(range(size).map((_, at) => sides[at % 2].withLock('name', work, options)));
      assert.equal(served, size);
    };
  },
};

const both = [false, true];

export const scenarios: Scenario[] = [
  manyKeys,
  ...(['misses', 'hits'] as const).flatMap((kind) =>
    both.flatMap((tags) => both.map((memory) => getMany(kind, tags, memory))),
  ),
  waiters('local'),
  waiters('remote'),
  waitersOnManyKeys,
  ...both.map(caches),
  ...both.map((memory) => change('invalidate', memory, (cache, keys) => cache.invalidate(keys))),
  change('write', false, write),
  change('clear', false, (cache) => cache.clear()),
  lockWaiters,
];
