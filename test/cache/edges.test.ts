import { expect, test } from 'vitest';
import { memoryStore } from '../../src/index.ts';
import { gate } from '../support/gate.ts';
import { until } from '../support/until.ts';
import { cacheOn, held, intercepted, never } from './helpers.ts';

const settle = () => new Promise(setImmediate);

test('a repeated dependsOn also waits until the lease shows the tag', async () => {
  const inner = memoryStore();
  const [tagging, loading] = [gate(), gate()];
  const store = intercepted(inner, async (method, [swaps], send) => {
    if (method === 'swap' && swaps[0].draft?.data.includes('"tags":[["t"')) await tagging.wait();
    return send();
  });
  const cache = cacheOn(store);
  let price = 500;
  const first = cache.get('k', async ({ dependsOn }) => {
    const oneBranch = dependsOn('t');
    await tagging.reached;
    await dependsOn('t');
    const row = price;
    await Promise.all([oneBranch, loading.wait()]);
    return row;
  });
  await tagging.reached;
  await settle();
  price = 450;
  await cache.invalidateTags('t');
  const later = cache.get('k', () => price);
  await settle();
  tagging.open();
  loading.open();
  expect(await later).toBe(450);
  await first;
});

test('set does not pile up inherited tags beyond the limit', async () => {
  const cache = cacheOn(memoryStore(), { versionOf: (row) => row.version });
  for (let version = 1; version <= 64; version++) await cache.set('k', { version }, { tags: `t${version}` });
  expect((await cache.inspect('k')).tags).toHaveLength(64);
  expect(await cache.set('k', { version: 65 }, { tags: 't65' })).toBe(false);
  expect(await cache.inspect('k')).toMatchObject({ state: 'absent', version: 65 });
});

test('close waits for the wake-up of a lease that it freed', async () => {
  const store = memoryStore();
  const [holder, waiter] = [cacheOn(store), cacheOn(store)];
  const slow = held(1);
  const reads = [holder.get('k', slow.load)];
  await slow.reached;
  reads.push(waiter.get('k', () => 1));
  await until('the lease to be awaited', async () =>
    (await store.read(['p:c#k']))[0].data.includes('awaited'),
  );
  const publishing = gate();
  store.bus.publish = () => publishing.wait();
  let closed = false;
  const closing = holder.close().then(() => {
    closed = true;
  });
  await publishing.reached;
  await settle();
  const closedEarly = closed;
  publishing.open();
  slow.open();
  await Promise.all([closing, ...reads]);
  expect(closedEarly).toBe(false);
});

test('getMany caches nothing for keys that its loader was not asked for', async () => {
  const cache = cacheOn(memoryStore());
  await cache.get('b', () => 'current');
  const everything = () => new Map(['a', 'b', 'c'].map((key) => [key, 'loaded']));
  expect(await cache.getMany(['a', 'b'], everything)).toEqual(['loaded', 'current']);
  expect(await cache.get('b', never)).toBe('current');
  expect(await cache.inspect('c')).toMatchObject({ state: 'absent' });
});
