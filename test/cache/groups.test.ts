import { describe, expect, test } from 'vitest';
import { UNGUARDED } from '../../src/index.ts';
import { gate } from '../support/gate.ts';
import { describeStores, uniquePrefix } from '../support/stores.ts';
import { cacheOn, counted, held, inProcess, instances, never, pair } from './helpers.ts';

function recording(suffix = '') {
  const calls = [];
  const load = (keys) => {
    calls.push(keys);
    return new Map(keys.filter((key) => key !== 'omitted').map((key) => [key, key + suffix]));
  };
  return { calls, load };
}

describeStores('groups', (context) => {
  test('getMany keeps the order, and loads only what is missing, once', async () => {
    const [a, b] = await pair(context);
    await a.get('2', () => 'cached');
    const { calls, load } = recording('!');
    expect(await b.getMany(['3', '2', 'omitted', '1', '3'], load)).toEqual([
      '3!',
      'cached',
      undefined,
      '1!',
      '3!',
    ]);
    expect(calls.map((keys) => keys.toSorted())).toEqual([['1', '3', 'omitted']]);
    expect(await a.getMany(['omitted', '1'], never)).toEqual([undefined, '1!']);
    expect(await a.getMany([], never)).toEqual([]);
  });

  test.each(['one instance', 'two'])(
    'overlapping batches in %s load what they lease before they wait',
    async (where) => {
      const [a, b] = await pair(context);
      const { calls, load } = recording();
      const [first, second] = [gate(), gate()];
      const one = a.getMany(['1', '2', '3'], (keys) => first.wait().then(() => load(keys)));
      await first.reached;
      const two = (where === 'two' ? b : a).getMany(['3', '2', '5'], (keys) =>
        second.wait().then(() => load(keys)),
      );
      await second.reached;
      first.open();
      second.open();
      expect(await Promise.all([one, two])).toEqual([
        ['1', '2', '3'],
        ['3', '2', '5'],
      ]);
      expect(calls.flat().toSorted()).toEqual(['1', '2', '3', '5']);
    },
  );

  test('a getMany larger than a batch of the store is one call of the loader', async () => {
    const [cache] = await instances(context, {});
    const keys = Array.from({ length: 150 }, (_, index) => `k${index}`);
    const { calls, load } = recording();
    expect(await cache.getMany(keys, load, { tags: (key) => ['all', `of:${key.length}`] })).toEqual(keys);
    expect(calls).toHaveLength(1);
    await cache.invalidateTags('of:2');
    expect(await cache.getMany(keys, load)).toEqual(keys);
    expect(calls.slice(1).map((again) => again.toSorted())).toEqual([keys.slice(0, 10)]);
  });

  test('a tag reaches its entries, on every read method, and no others', async () => {
    const [a, b] = await pair(context, { staleMs: 10_000 });
    await a.get('up-front', () => 1, { tags: ['t', 'u'] });
    await a.get('found', ({ dependsOn }) => dependsOn(['t']).then(() => 1));
    await a.get('other', () => 1, { tags: 'u' });
    expect(await b.inspect('found')).toMatchObject({ state: 'fresh', value: 1, tags: ['t'] });
    await b.invalidateTags(['t', 'unused']);
    expect(await b.inspect('found')).toMatchObject({ state: 'invalid', value: undefined });
    expect(await b.getMany(['up-front', 'found', 'other'], recording('!').load)).toEqual([
      'up-front!',
      'found!',
      1,
    ]);
  });

  test('a tag found during a load revokes that load for other instances', async () => {
    const [a, b] = await pair(context);
    const slow = held('old');
    const read = a.read('k', ({ dependsOn }) => dependsOn('t').then(slow.load));
    await slow.reached;
    await b.invalidateTags('t');
    expect(await b.read('k', () => 'new')).toMatchObject({ value: 'new', source: 'filled' });
    slow.open();
    expect((await read).source).toBe('lost');
  });

  if (context.hasScan) {
    test('clear reaches the whole prefix, no other, and leaves no stale copy', async () => {
      const prefix = `${uniquePrefix()}*[`;
      const [cache, neighbour] = await instances(
        context,
        { prefix, staleMs: 10_000 },
        { prefix: `${prefix}:c#` },
      );
      const keys = Array.from({ length: 150 }, (_, index) => `{k}${index}`);
      await cache.getMany(keys, recording().load);
      await neighbour.get('k', () => 'kept');
      await cache.invalidate(keys[0]);
      await cache.clear();
      const states = await Promise.all(keys.map(async (key) => (await cache.inspect(key)).state));
      expect(new Set(states)).toEqual(new Set(['absent']));
      expect(await neighbour.get('k', never)).toBe('kept');
    });
  } else {
    test('clear is refused, and suggests a tag', async () => {
      const [cache] = await instances(context, {});
      await expect(cache.clear()).rejects.toMatchObject({
        code: 'UNSUPPORTED',
        message: expect.stringContaining('tag'),
      });
      expect((await cache.read('k', () => 1)).source).toBe('filled');
    });
  }
});

describe('tags', () => {
  test('a lost tag record never revives an entry', async () => {
    const { store } = inProcess();
    const cache = cacheOn(store);
    await cache.get('k', () => 'old', { tags: 't' });
    await store.swap([{ name: 'p:t#t', expected: UNGUARDED, draft: undefined }]);
    await cache.get('sibling', () => 1, { tags: 't' });
    expect(await cache.get('k', () => 'new')).toBe('new');
  });

  test('an entry that lacks a tag of its reader is a miss, once', async () => {
    const cache = cacheOn(inProcess().store);
    await cache.get('k', () => 1, { tags: 'a' });
    expect(await cache.get('k', () => 2, { tags: 'b' })).toBe(2);
    expect(await cache.get('k', never, { tags: 'a' })).toBe(2);
    expect(await cache.get('k', never, { tags: 'b' })).toBe(2);
  });

  test('a tagged herd loads once', async () => {
    const caches = await pair(inProcess());
    let calls = 0;
    const load = () => new Promise(setImmediate).then(() => ++calls);
    const values = await Promise.all(
      [...caches, ...caches].map((cache) => cache.get('k', load, { tags: 't' })),
    );
    expect(values).toEqual([1, 1, 1, 1]);
  });

  test('invalidating one is a single request, however many entries it has', async () => {
    const { store, counts } = counted(inProcess().store);
    const cache = cacheOn(store);
    await cache.getMany(
      Array.from({ length: 2000 }, (_, index) => `k${index}`),
      recording().load,
      { tags: 't' },
    );
    const before = { ...counts };
    await cache.invalidateTags('t');
    expect(counts).toEqual({ ...before, swap: before.swap + 1 });
  });
});

describe('getMany', () => {
  test.each([
    ['an array', (keys) => keys, 'must return a Map'],
    ['an object', () => ({ 1: 'a' }), 'must return a Map'],
    ['nothing', () => {}, 'must return a Map'],
    ['a Map keyed by numbers', () => new Map([[1, 'a']]), 'strings'],
  ])('refuses %s from its loader, and leaves no lease', async (_, load, message) => {
    const cache = cacheOn(inProcess().store);
    await expect(cache.getMany(['1', '2'], load)).rejects.toThrow(message);
    for (const key of ['1', '2'])
      expect(await cache.inspect(key)).toMatchObject({ state: 'absent', lease: undefined });
  });

  test("loads a key itself when the other's load comes to nothing", async () => {
    const [a, b] = await pair(inProcess());
    const slow = held(0);
    const failing = a.get('theirs', () => slow.load().then(never)).catch(() => {});
    await slow.reached;
    const { calls, load } = recording();
    const values = await b.getMany(['mine', 'theirs'], (keys) => {
      slow.open();
      return load(keys);
    });
    await failing;
    expect(values).toEqual(['mine', 'theirs']);
    expect(calls).toEqual([['mine'], ['theirs']]);
  });

  describe('whose loader names a tag for each row', () => {
    const keys = Array.from({ length: 100 }, (_, index) => String(index));
    const loader =
      (tagOf) =>
      async (missing, { dependsOn }) => {
        await Promise.all(missing.map((key) => dependsOn(tagOf(key))));
        return new Map(missing.map((key) => [key, key]));
      };

    test('costs the store no more than naming them at once', async () => {
      const { store, counts } = counted(inProcess().store);
      const cache = cacheOn(store);
      await cache.getMany(
        keys,
        loader((key) => `org:${key % 5}`),
      );
      // The tags go into the leases, and the values replace them.
      expect([counts.swap, cache.stats().sources.filled]).toEqual([2, 100]);
      await cache.invalidateTags('org:4');
      expect(await cache.get('0', () => 'new')).toBe('new');
    });

    test('fails over the limit before it creates any', async () => {
      const { store, counts } = counted(inProcess().store);
      const read = cacheOn(store).getMany(
        keys,
        loader((key) => `row:${key}`),
      );
      await expect(read).rejects.toThrow('at most 64 tags');
      expect(counts.read).toBe(1);
    });
  });

  test('an abort frees all of its leases', async () => {
    const [a, b] = await pair(inProcess());
    const abort = new AbortController();
    const slow = held(new Map());
    const read = a.getMany(['1', '2'], slow.load, { signal: abort.signal });
    await slow.reached;
    abort.abort('enough');
    await expect(read).rejects.toBe('enough');
    expect(await b.getMany(['1', '2'], recording().load)).toEqual(['1', '2']);
    expect(b.stats().sources.filled).toBe(2);
  });
});
