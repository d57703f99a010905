import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { memoryStore } from '../../../src/stores/in-process/store.ts';
import { gate } from '../../support/gate.ts';
import { clientNames } from '../../support/redis-clients.ts';
import { flavors, startRedis } from '../../support/redis-server.ts';
import { seed } from '../../support/seed.ts';
import { uniquePrefix } from '../../support/stores.ts';
import { dataOf, draft, numbered, open, put, remove, useServer } from './setups.ts';

const LARGE = 10_000;
const large = (text) => text.repeat(LARGE);

describe.each(flavors)('%s', (flavor) => {
  const server = useServer(() => startRedis({ flavor }));

  test.each(clientNames)('%s reads the same whether or not it expects large records', async (name) => {
    const keyPrefix = name === 'glide' ? undefined : 'app:';
    const { store } = await open(name, server(), { keyPrefix });
    const names = numbered(uniquePrefix(), 7);
    const [big, small, empty, short, foreign, hash] = names.map((key) => (keyPrefix ?? '') + key);
    await store.swap([put(names[0], large('é')), put(names[1], '語')]);
    await server().command('MSET', empty, '', short, '1g', foreign, large('é'));
    await server().command('HSET', hash, 'field', 'value');
    expect(await server().command('EXISTS', big, small)).toBe(2);
    const timeless = (results) => results.map((seen) => ({ ...seen, now: 0 }));
    expect(timeless(await store.read(names, undefined, LARGE))).toEqual(timeless(await store.read(names)));
    const leased = await store.read(names, draft('lease'), LARGE);
    expect(dataOf(leased)).toEqual([large('é'), '語', '', '', '', '', 'lease']);
    expect(leased.map((seen) => seen.wrote)).toEqual([false, false, false, false, false, false, true]);
  });

  test('large records do not pass through Lua', async () => {
    const { store } = await open('node-redis', server());
    const names = numbered(uniquePrefix(), 3);
    await store.swap(names.map((key) => put(key, large('x'))));
    await server().command('CONFIG', 'RESETSTAT');
    expect(dataOf(await store.read(names, undefined, LARGE))).toEqual(names.map(() => large('x')));
    const stats = await server().command('INFO', 'commandstats');
    expect(stats).toMatch(/getrange:calls=3,/);
    expect(stats).toMatch(/mget:calls=1,/);
    expect(stats).not.toMatch(/_get:/);
  });

  // As through a pool or a proxy, where the two commands of one read may run in any order.
  test.each(['mget', 'evalsha'])('a large record that changes before its %s is read again', async (late) => {
    const { store, client } = await open('ioredis', server());
    const { store: writer } = await open('ioredis', server());
    const names = numbered(uniquePrefix(), 3);
    await writer.swap(names.map((key) => put(key, large('old'))));
    await writer.read(names);
    const [early, changed] = [gate(), gate()];
    const call = client.call.bind(client);
    client.call = (command, args) =>
      command === late
        ? changed.wait().then(() => call(command, args))
        : call(command, args).finally(early.open);
    const reading = store.read(names, draft('lease'), LARGE);
    await early.wait();
    await writer.swap([put(names[0], large('new')), remove(names[1])]);
    changed.open();
    const results = await reading;
    expect(dataOf(results)).toEqual([large('new'), 'lease', large('old')]);
    expect(results.map((seen) => seen.wrote)).toEqual([false, true, false]);
    expect(results.map((seen) => seen.stamp)).toEqual((await writer.read(names)).map((seen) => seen.stamp));
  });

  test('a batch does what the in-process store does, however alike its swaps are', async () => {
    const { store, client } = await open('ioredis', server());
    const drafts = fc.record({
      data: fc.constantFrom('a', 'b', large('c')),
      ttlMs: fc.constantFrom(100_000, 900_000),
      guarded: fc.boolean(),
    });
    const step = fc.tuple(fc.constantFrom('*', '', 'seen'), fc.option(drafts, { nil: undefined }));
    const runs = fc.array(fc.tuple(step, fc.integer({ min: 1, max: 3 })), { minLength: 1, maxLength: 6 });
    const property = fc.asyncProperty(fc.array(runs, { minLength: 3, maxLength: 5 }), async (batches) => {
      const prefix = uniquePrefix();
      const reference = memoryStore();
      for (const batch of batches) {
        const steps = batch.flatMap(([repeated, times]) => new Array(times).fill(repeated));
        const names = numbered(prefix, steps.length);
        const outcome = async (target) => {
          const before = await target.read(names);
          const swaps = steps.map(([expected, next], i) => ({
            name: names[i],
            expected: expected === 'seen' ? before[i].stamp : expected,
            draft: next,
          }));
          const results = await target.swap(swaps);
          const after = await target.read(names);
          expect(results.map((seen) => seen.stamp)).toEqual(after.map((seen) => seen.stamp));
          return results.map(({ wrote, data }, i) => ({ wrote, data, stored: after[i].data }));
        };
        const results = await outcome(store);
        expect(results).toEqual(await outcome(reference));
        for (const [i, [, next]] of steps.entries()) {
          if (next && results[i].wrote) expect(next.ttlMs - (await client.pttl(names[i]))).toBeCloseTo(0, -5);
        }
      }
    });
    await fc.assert(property, { seed, numRuns: 60 });
  });
});
