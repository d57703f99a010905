import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startChild } from '../support/child.ts';
import { createRandom } from '../support/seed.ts';
import { until } from '../support/until.ts';
import { byId, openWorld, useServers } from './world.ts';

const servers = useServers();
const roleOf = async (feed) => (await feed.status()).role;

function startFollower({ database, name }, options = {}) {
  const redis = { host: servers.redis.host, port: servers.redis.port };
  const args = [JSON.stringify({ database, name, redis, ...options })];
  const child = startChild(new URL('follower.worker.ts', import.meta.url), { args });
  onTestFinished(() => child.kill());
  return child;
}

test('of feeds that start together one follows and clears, and another takes over without clearing', async () => {
  const { follow, cache, dropped, slots, errors } = await openWorld(servers);
  const feeds = await Promise.all([follow(), follow(), follow()]);
  const roles = await Promise.all(feeds.map(roleOf));
  expect(roles.toSorted()).toEqual(['following', 'standing-by', 'standing-by']);
  await feeds[roles.indexOf('following')].stop();
  const survivor = feeds[roles.indexOf('standing-by')];
  expect(await dropped(survivor, 'DELETE FROM items WHERE id = 1')).toEqual(['item:1']);
  expect(cache.clear).toHaveBeenCalledTimes(1);
  expect(await slots()).toHaveLength(1);
  expect(errors).toEqual([]);
});

test("a feed does not run in its starter's async context", async () => {
  const { follow, dropped, cache } = await openWorld(servers);
  const request = new AsyncLocalStorage();
  const feed = await request.run('first request', follow);
  const contexts = [];
  cache.invalidate.mockImplementation(async () => void contexts.push(request.getStore()));
  await dropped(feed, 'DELETE FROM items WHERE id = 1');
  expect(contexts).toEqual([undefined]);
});

test("other programs' logical messages are passed over", async () => {
  const { follow, dropped, errors } = await openWorld(servers);
  const change = `SELECT pg_logical_emit_message(inside, 'outbox', '\\xff00'::bytea) FROM unnest('{t,f}'::bool[]) inside;
    DELETE FROM items WHERE id = 1`;
  expect(await dropped(await follow(), change)).toEqual(['item:1']);
  expect(errors).toEqual([]);
});

test('a process that dies between making the slot and clearing leaves the clear to the next', async () => {
  const world = await openWorld(servers);
  await world.price(1);
  await world.sql('UPDATE items SET price = 4');
  const child = startFollower(world, { hang: true });
  await child.next((message) => message === 'clearing');
  // Nor may a process that stands by say that the cache is current.
  await expect(world.follow({ waitMs: 500 })).rejects.toMatchObject({ code: 'FEED_TIMEOUT' });
  await child.kill();
  await world.follow();
  expect(await world.price(1)).toBe(4);
});

test('a paused follower is replaced, rejoins when it wakes, and exits by itself once stopped', async () => {
  const world = await openWorld(servers);
  const child = startFollower(world, { takeoverMs: 1500 });
  await child.next();
  const feed = await world.follow();
  child.pause();
  expect(await world.dropped(feed, 'DELETE FROM items WHERE id = 1')).toEqual(['item:1']);
  child.resume();
  await feed.stop();
  await world.price(2);
  await world.sql('UPDATE items SET price = 8');
  await expect.poll(() => world.price(2)).toBe(8);
  child.send('stop');
  expect(await child.exited).toEqual({ code: 0, signal: null });
});

test('killing the follower at random during writes leaves no stale key', { timeout: 90_000 }, async () => {
  const world = await openWorld(servers);
  const { sql, price, slots, cache } = world;
  const rows = 3000;
  await sql('INSERT INTO items (id) SELECT generate_series(4, $1)', [rows]);
  await (await world.follow()).stop();
  await cache.get('untouched', () => 'kept');
  const ids = Array.from({ length: rows }, (_, index) => index + 1);
  await cache.getMany(
    ids.map((id) => `item:${id}`),
    (keys) => new Map(keys.map((key) => [key, 0])),
  );

  // Each row changes once, so that no later write can hide a lost invalidation.
  const [writes, kills] = [createRandom(), createRandom()];
  let written = 0;
  let isWriting = true;
  async function write() {
    while (isWriting && written < rows) {
      const first = written + 1;
      written += writes.int(1, 3);
      await Promise.all([
        sql('UPDATE items SET price = id WHERE id BETWEEN $1 AND $2', [first, written]),
        price(first),
      ]);
      await Promise.all([price(first), sleep(writes.int(0, 12))]);
    }
  }
  for (let round = 0; round < 5; round++) {
    await world.untilIdle();
    const child = startFollower(world);
    await until('the slot to be read', async () => (await slots())[0]?.active);
    isWriting = true;
    const writers = [write(), write()];
    await sleep(kills.int(0, 400));
    await child.kill();
    await sleep(kills.int(0, 100));
    isWriting = false;
    await Promise.all(writers);
  }

  await world.follow();
  expect(written).toBeGreaterThan(5);
  expect(await Promise.all(ids.map((id) => price(id)))).toEqual(ids.map((id) => (id <= written ? id : 0)));
  // Had a follower cleared the cache, the last check would prove nothing.
  expect(await cache.get('untouched', () => 'cleared')).toBe('kept');
});

describe('deployments that differ', () => {
  test('both are served while they overlap, and the survivor inherits the slot without a second clear', async () => {
    const { follow, sql, cache, newCache, connection, slots, name, errors } = await openWorld(servers);
    await sql('CREATE TABLE users (id int PRIMARY KEY)');
    const old = await follow();
    const people = newCache({ connection, prefix: 'people' });
    const next = await follow({ tables: { users: { cache: people, keys: (row) => [`user:${row.id}`] } } });
    expect([await roleOf(old), await roleOf(next)]).toEqual(['following', 'following']);
    await sql('INSERT INTO users VALUES (5); DELETE FROM items WHERE id = 1');
    await Promise.all([old.caughtUp(), next.caughtUp()]);
    expect(cache.invalidate.mock.calls).toEqual([[['item:1']]]);
    expect(people.invalidate.mock.calls).toEqual([[['user:5']]]);

    await old.stop();
    await expect.poll(() => next.status()).toMatchObject({ slot: name, followed: true });
    await expect.poll(slots).toHaveLength(1);
    expect([cache.clear.mock.calls.length, people.clear.mock.calls.length, errors]).toEqual([1, 1, []]);

    // Going back to the old deployment must not trust a slot that has ignored its table.
    await next.stop();
    await follow();
    expect(cache.clear).toHaveBeenCalledTimes(2);
  });

  test.each([
    ['keys', (cache) => ({ tables: { items: { cache, keys: (row) => [`v2:${row.id}`] } } })],
    ['version', () => ({ version: '2' })],
    ['prefix', (cache) => void Object.defineProperty(cache, 'prefix', { value: 'another' })],
  ])('a process with other %s does not rely on the follower', async (_name, differences) => {
    const { follow, cache } = await openWorld(servers);
    await follow();
    expect(await roleOf(await follow(differences(cache)))).toBe('following');
  });

  test('each in-process cache is followed by its own process, and leaves no slot behind', async () => {
    const { follow, newCache, price, sql, slots } = await openWorld(servers);
    const caches = [newCache({}), newCache({})];
    const feeds = await Promise.all(
      caches.map((cache) => follow({ tables: { items: { cache, keys: byId } } })),
    );
    const prices = () => Promise.all(caches.map((cache) => price(1, cache)));
    await prices();
    await sql('UPDATE items SET price = 9');
    await Promise.all(feeds.map((feed) => feed.caughtUp()));
    expect(await prices()).toEqual([9, 9]);
    await Promise.all(feeds.map((feed) => feed.stop()));
    await expect.poll(slots).toEqual([]);
  });
});
