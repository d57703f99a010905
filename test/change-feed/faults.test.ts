import { execFileSync } from 'node:child_process';
import { realpathSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { programPath } from '../../scripts/programs.mjs';
import { BATCH_LIMIT } from '../../src/change-feed/backlog.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';
import { byId, holdNext, openWorld, useServers } from './world.ts';

// Only a transaction that asks for it waits for the standby, which never comes.
const servers = useServers({ synchronous_standby_names: 'absent', synchronous_commit: 'local' });
const replication = (connection) => connection.sent.includes('START_REPLICATION');

async function proxyTo(server) {
  const proxy = await startProxy(server);
  onTestFinished(() => proxy.stop());
  return proxy;
}

/** Commits to the log, and stays invisible until the returned function is called. */
async function commitInvisibly({ session, sql }, change) {
  const client = await session();
  await client.query('SET synchronous_commit = on');
  const committing = client.query(change);
  const waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
  await until('the commit to wait', async () => (await sql(`SELECT pid ${waiting}`)).length);
  return () => Promise.all([sql(`SELECT pg_cancel_backend(pid) ${waiting}`), committing]);
}

async function expectToWaitForVisibility(world, feed, newPrice) {
  const { price, cache } = world;
  const oldPrice = await price(1);
  cache.invalidate.mockClear();
  const reveal = await commitInvisibly(world, `UPDATE items SET price = ${newPrice} WHERE id = 1`);
  await until('the commit to arrive', async () => (await feed.status()).lagMs > 100);
  expect(cache.invalidate).not.toHaveBeenCalled();
  expect(await price(1)).toBe(oldPrice);
  await reveal();
  await feed.caughtUp();
  expect(await price(1)).toBe(newPrice);
}

describe('acknowledging', () => {
  test('of two adjacent commit records, acknowledging the first does not lose the second', async () => {
    const { follow, session, cache, sql, price, untilIdle } = await openWorld(servers);
    const feed = await follow();
    await price(2);
    const [first, second] = [await session(), await session()];
    await first.query('BEGIN; UPDATE items SET price = 1 WHERE id = 1');
    await second.query('BEGIN; UPDATE items SET price = 2 WHERE id = 2');
    const [one, two] = [holdNext(cache, 'invalidate'), holdNext(cache, 'invalidate')];
    // Where the commit ends cannot be asked afterwards: the server also writes records of its own.
    const [{ start }] = await sql('SELECT pg_current_wal_insert_lsn() AS start');
    await first.query('COMMIT');
    await one.reached;
    await second.query('COMMIT');
    one.open();
    await two.reached;
    const acknowledged = 'SELECT FROM pg_replication_slots WHERE confirmed_flush_lsn > $1';
    await expect.poll(() => sql(acknowledged, [start])).toHaveLength(1);
    await feed.stop();
    await untilIdle();
    await follow();
    expect(await price(2)).toBe(2);
  });

  test('while an invalidation hangs, heartbeats keep the connection and acknowledge nothing', async () => {
    const { follow, cache, sql, slots, price, errors } = await openWorld(servers);
    const feed = await follow({ takeoverMs: 1500 });
    await price(1);
    const held = holdNext(cache, 'invalidate');
    await sql('UPDATE items SET price = 1');
    const [{ end }] = await sql('SELECT pg_current_wal_lsn() AS end');
    await held.reached;
    const [{ active_pid }] = await slots();
    // Enough to stop the follower from reading, for longer than the server's time-out.
    await sql('INSERT INTO items (id) SELECT generate_series(10, 5000)');
    await sleep(3500);
    const behind = 'SELECT active_pid, confirmed_flush_lsn < $1 AS behind FROM pg_replication_slots';
    expect(await sql(behind, [end])).toEqual([{ active_pid, behind: true }]);
    const status = await feed.status();
    expect([status.lagMs > 3000, status.lagBytes > 100_000, errors]).toEqual([true, true, []]);
    await feed.stop();
    await follow();
    expect(await price(1)).toBe(1);
  });

  test('an idle feed on a busy database holds no log', async () => {
    const { follow, sql, cache } = await openWorld(servers);
    const feed = await follow();
    await sql('CREATE TABLE noise AS SELECT generate_series(1, 100000)');
    await servers.postgres.query('CREATE TABLE elsewhere AS SELECT generate_series(1, 100000)');
    // The server moves a slot's start only at a checkpoint, or every 15 seconds.
    const retained = () => sql('CHECKPOINT').then(async () => (await feed.status()).retainedBytes);
    await expect.poll(retained).toBeLessThan(100_000);
    expect(cache.invalidate).not.toHaveBeenCalled();
  });

  test('a large transaction is read no faster than it is invalidated, and acknowledged only at its end', async () => {
    const { follow, sql, cache } = await openWorld(servers);
    let read = 0;
    const keys = (row) => ++read && byId(row);
    const options = { tables: { items: { cache, keys } } };
    const feed = await follow(options);
    cache.invalidate.mockResolvedValueOnce();
    const held = holdNext(cache, 'invalidate');
    await sql('INSERT INTO items (id) SELECT generate_series(10, 50009)');
    await held.reached;
    await until('the feed to rest', async () => (await feed.status()).lagMs > 1000);
    expect(read).toBeLessThan(10 * BATCH_LIMIT);
    await feed.stop();

    cache.invalidate.mockClear().mockResolvedValue();
    await follow(options);
    expect(new Set(cache.invalidate.mock.calls.flat(2)).size).toBe(50_000);
  });
});

describe('visibility', () => {
  test('a commit that is in the log is not invalidated until it is visible', async () => {
    const world = await openWorld(servers);
    await expectToWaitForVisibility(world, await world.follow(), 5);
  });

  test('a new feed clears only after a commit that was under way is visible', async () => {
    const world = await openWorld(servers);
    const reveal = await commitInvisibly(world, 'UPDATE items SET price = 5');
    await expect(world.follow({ waitMs: 300 })).rejects.toThrow(/waiting for an open transaction/);
    const starting = world.follow();
    expect(await world.price(1)).toBe(0);
    await reveal();
    await starting;
    expect(await world.price(1)).toBe(5);
  });
});

describe('outages', () => {
  test('a cache outage loses nothing, and a process that can reach the cache takes over', async () => {
    const { follow, newCache, name, price, sql, errors } = await openWorld(servers);
    const proxy = await proxyTo(servers.redis);
    const connection = new Redis({ host: proxy.host, port: proxy.port }).on('error', () => {});
    onTestFinished(() => connection.disconnect());
    const cache = newCache({ connection, prefix: name, storeTimeoutMs: 1000 });
    await follow({ tables: { items: { cache, keys: byId } }, takeoverMs: 1500 });
    const other = await follow();
    await price(1);
    proxy.silence();
    await sql('UPDATE items SET price = 3');
    await other.caughtUp();
    expect(await price(1)).toBe(3);
    expect(errors.map(({ code }) => code)).toContain('STORE_TIMEOUT');
  });

  test.each([
    ['reset', (proxy) => proxy.reset()],
    ['silent', (proxy) => silenceOpen(proxy, () => true)],
    ['silent on the replication side only', (proxy) => silenceOpen(proxy, replication)],
  ])('connections that are %s are replaced, without a clear', async (_name, harm) => {
    const { follow, database, dropped, cache, errors } = await openWorld(servers);
    const proxy = await proxyTo(servers.postgres);
    const feed = await follow({ database: { ...database, port: proxy.port }, takeoverMs: 1000 });
    harm(proxy);
    expect(await dropped(feed, 'DELETE FROM items WHERE id = 1')).toEqual(['item:1']);
    expect(cache.clear).toHaveBeenCalledTimes(1);
    expect(errors[0].code).toBe('FEED_UNAVAILABLE');
  });

  function silenceOpen(proxy, only) {
    const open = proxy.connections().filter(only);
    proxy.silence((connection) => open.includes(connection));
  }

  test('a crash of the database loses nothing', async () => {
    const { follow, price, sql, cache } = await openWorld(servers);
    const feed = await follow();
    await price(1);
    const held = holdNext(cache, 'invalidate');
    await sql('UPDATE items SET price = 3');
    await held.reached;
    await servers.postgres.restart();
    await feed.caughtUp();
    expect(await price(1)).toBe(3);
  });

  test('a failover that undoes a commit clears the cache, though the slot survives', async () => {
    const { postgres } = servers;
    const { follow, price, sql } = await openWorld(servers);
    const feed = await follow();
    const [data, standby] = [join(postgres.dir, 'data'), join(postgres.dir, 'standby')];
    const untilServing = () => until('the server to answer', () => sql('SELECT'));
    await postgres.query('CHECKPOINT');
    await postgres.kill();
    execFileSync('cp', ['-a', data, standby]);
    await postgres.restart();
    await untilServing();
    await sql('UPDATE items SET price = 3');
    await feed.caughtUp();
    expect(await price(1)).toBe(3);

    await postgres.kill();
    renameSync(data, `${data}.lost`);
    renameSync(standby, data);
    writeFileSync(join(data, 'standby.signal'), '');
    await postgres.restart();
    await postgres.query('SELECT pg_promote()');
    await untilServing();
    await feed.caughtUp();
    expect(await price(1)).toBe(0);
  }, 90_000);

  test('closing the cache stops the feed', async () => {
    const { follow, sql, cache, errors } = await openWorld(servers);
    const feed = await follow();
    await cache.close();
    await sql('DELETE FROM items');
    await expect.poll(() => feed.status()).toEqual({ role: 'stopped' });
    expect(errors).toMatchObject([{ code: 'CLOSED' }]);
  });
});

describe('a gap in what the slot holds clears the cache', () => {
  const change = 'UPDATE items SET price = 7';
  async function expectRecovery({ price, dropped, errors }, feed) {
    await expect.poll(() => price(1)).toBe(7);
    await feed.caughtUp();
    expect(await dropped(feed, 'DELETE FROM items WHERE id = 2')).toEqual(['item:2']);
    return errors;
  }

  /** Runs `harm` while the feed cannot reach the database. */
  async function behindItsBack(harm) {
    const world = await openWorld(servers);
    const proxy = await proxyTo(servers.postgres);
    const feed = await world.follow({ database: { ...world.database, port: proxy.port } });
    await world.price(1);
    const outage = proxy.refuse();
    await world.untilIdle();
    await world.sql(change);
    await harm(world);
    outage.release();
    expect((await expectRecovery(world, feed)).map(({ code }) => code)).toContain('FEED_SLOT_LOST');
  }

  test('the slot is dropped', () =>
    behindItsBack(({ sql, name }) => sql('SELECT pg_drop_replication_slot($1)', [name])));

  test('the slot is invalidated for keeping too much log', () =>
    behindItsBack(async ({ sql, slots }) => {
      await sql('ALTER SYSTEM SET max_slot_wal_keep_size = 0');
      await sql('SELECT pg_reload_conf()');
      await until('the slot to be lost', async () => {
        await sql("SELECT pg_logical_emit_message(true, 'filler', ''), pg_switch_wal()");
        await sql('CHECKPOINT');
        return (await slots())[0].wal_status === 'lost';
      });
      await sql('ALTER SYSTEM RESET max_slot_wal_keep_size');
      await sql('SELECT pg_reload_conf()');
    }));

  test.each([
    (name) => [`DROP PUBLICATION ${name}`, change],
    (name) => [
      `ALTER PUBLICATION ${name} DROP TABLE items`,
      change,
      `ALTER PUBLICATION ${name} ADD TABLE items`,
    ],
  ])('the publication is tampered with (%#)', async (steps) => {
    const world = await openWorld(servers);
    const feed = await world.follow();
    await world.price(1);
    await world.sql(steps(world.name).join(';'));
    await expectRecovery(world, feed);
  });
});

test('visibility is judged rightly on both sides of a transaction id wraparound', async () => {
  const { postgres } = servers;
  const world = await openWorld(servers);
  await world.sql('VACUUM FREEZE');
  await postgres.query('VACUUM FREEZE');
  process.kill(postgres.pid, 'SIGINT');
  await until('a clean shutdown', () => postgres.log().includes('database system is shut down'));
  await postgres.kill();

  const data = join(postgres.dir, 'data');
  const { uid, gid } = statSync(data);
  const next = 2 ** 32 - 200;
  const tool = join(dirname(realpathSync(programPath('postgres'))), 'pg_resetwal');
  execFileSync(tool, ['-e', '3', '-x', `${next}`, '-u', `${next - 10}`, data], { uid, gid, cwd: data });
  writeFileSync(join(data, 'pg_xact', '0FFF'), Buffer.alloc(262_144), { mode: 0o666 });
  execFileSync('chown', [`${uid}`, join(data, 'pg_xact', '0FFF')]);
  await postgres.restart();

  const epoch = async () => BigInt((await world.sql('SELECT pg_current_xact_id() AS id'))[0].id) >> 32n;
  const feed = await world.follow();
  await expectToWaitForVisibility(world, feed, 5);
  expect(await epoch()).toBe(3n);
  while ((await epoch()) === 3n);
  await expectToWaitForVisibility(world, feed, 6);
});
