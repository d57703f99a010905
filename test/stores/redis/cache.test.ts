import { describe, expect, onTestFinished, test } from 'vitest';
import { LeaseCache } from '../../../src/index.ts';
import { gate } from '../../support/gate.ts';
import { clientNames } from '../../support/redis-clients.ts';
import { flavors, startRedis } from '../../support/redis-server.ts';
import { uniquePrefix } from '../../support/stores.ts';
import { until } from '../../support/until.ts';
import { describeEverySetup, open, started } from './setups.ts';

async function openCache(clientName, target, options) {
  const { client } = await open(clientName, target);
  const settings = { ttlMs: 60_000, leaseMs: 20_000, storeTimeoutMs: 10_000, ...options };
  const cache = new LeaseCache({ connection: client, ...settings });
  onTestFinished(() => cache.close());
  return cache;
}

/** Starts a read whose loader has read `value` and then waits. */
async function slowRead(cache, key, value) {
  const slow = gate();
  const reading = cache.read(key, () => slow.wait().then(() => value));
  await slow.reached;
  return () => {
    slow.open();
    return reading;
  };
}

describeEverySetup(({ clientName, target }) => {
  function openCaches(count, options = {}) {
    const shared = { prefix: uniquePrefix(), ...options };
    return Promise.all(Array.from({ length: count }, () => openCache(clientName, target(), shared)));
  }

  test('a slow read of the old price caches nothing', async () => {
    const [a, b] = await openCaches(2, { staleMs: 10_000 });
    const finish = await slowRead(a, 'price', 500);
    await b.invalidate('price');
    expect(await finish()).toMatchObject({ value: 500, source: 'lost' });
    expect(await b.read('price', () => 450)).toMatchObject({ value: 450, source: 'filled' });
    expect(await a.read('price', () => 0)).toMatchObject({ value: 450, source: 'hit' });
  });

  test('a herd loads once, and is woken by push', async () => {
    const [holder, ...others] = await openCaches(3, { pollMs: 60_000, waitMs: 60_000 });
    const finish = await slowRead(holder, 'key', 'loaded once');
    const herd = others.flatMap((cache) => Array.from({ length: 50 }, () => cache.get('key', () => 'again')));
    // A store reply to a later request shows that the herd has found the lease.
    await Promise.all(others.map((cache) => cache.inspect('key')));
    const finishedAt = performance.now();
    await finish();
    expect(new Set(await Promise.all(herd))).toEqual(new Set(['loaded once']));
    // Without a push they would sleep until the lease ends.
    expect(performance.now() - finishedAt).toBeLessThan(15_000);
  });

  test('batches, tags and clear cover keys with braces', async () => {
    const [cache] = await openCaches(1);
    const keys = ['{', '}', '{}', '{a}b', '{a}c', ...Array.from({ length: 30 }, (_, i) => `key ${i}`)];
    const drops = [() => cache.invalidate(keys), () => cache.invalidateTags('{tag}'), () => cache.clear()];
    const readAll = (value) =>
      cache.getMany(keys, (missing) => new Map(missing.map((key) => [key, value])), { tags: ['{tag}'] });
    await readAll('first');
    for (const [round, drop] of drops.entries()) {
      expect(await readAll('a miss')).not.toContain('a miss');
      await drop();
      expect(await readAll(round)).toEqual(keys.map(() => round));
    }
  });
});

describe.each(flavors)('%s', (flavor) => {
  test.each(clientNames)('a restart from a snapshot brings back no invalidated value (%s)', async (name) => {
    const server = await started(startRedis({ flavor }));
    const cache = await openCache(name, server, { prefix: 'shop', staleMs: 10_000, onError: () => {} });
    await cache.get('cached', () => 500);
    const finish = await slowRead(cache, 'loading', 500);
    await server.command('SAVE');
    await cache.invalidate(['cached', 'loading']);
    await server.restart();
    expect(await server.command('GET', 'shop:c#cached')).toContain('500');
    await until('the client to reconnect', async () => (await cache.read('up', () => 1)).source === 'hit');

    expect(await finish()).toMatchObject({ source: 'lost' });
    for (const key of ['cached', 'loading']) {
      expect(await cache.read(key, () => 450)).toMatchObject({ value: 450, source: 'filled' });
      expect(await cache.read(key, () => 0)).toMatchObject({ value: 450, source: 'hit' });
    }
  });
});
