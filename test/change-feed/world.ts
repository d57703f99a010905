import { Redis } from 'ioredis';
import pg from 'pg';
import { afterAll, beforeAll, onTestFinished, vi } from 'vitest';
import { LeaseCache } from '../../src/index.ts';
import { followChanges } from '../../src/postgres.ts';
import { gate } from '../support/gate.ts';
import { type PostgresServer, startPostgres } from '../support/postgres-server.ts';
import { type RedisServer, startRedis } from '../support/redis-server.ts';
import { until } from '../support/until.ts';

export const byId = (row) => [`item:${row.id}`];

/** One PostgreSQL and one Redis for the tests of a file. */
export function useServers(settings = {}) {
  const servers = {} as { postgres: PostgresServer; redis: RedisServer };
  beforeAll(async () => {
    // Either of these would write to the log behind a test's back.
    const quiet = { autovacuum: 'off', checkpoint_timeout: '1h', ...settings };
    [servers.postgres, servers.redis] = await Promise.all([startPostgres({ settings: quiet }), startRedis()]);
  });
  afterAll(() => Promise.all([servers.postgres?.stop(), servers.redis?.stop()]));
  return servers;
}

let count = 0;

/** A database with the table `items`, a cache whose calls are recorded, and feeds that end with the test. */
export async function openWorld({ postgres, redis }: ReturnType<typeof useServers>, creation = '') {
  const name = `feed${++count}`;
  await postgres.query(`CREATE DATABASE ${name} ${creation}`);
  const database = { ...postgres.config, database: name };
  const pool = new pg.Pool(database).on('error', () => {});
  const sql = async (text, values?) => [await pool.query(text, values)].flat().at(-1).rows;
  await sql(`
    CREATE TABLE items (id int PRIMARY KEY, price int DEFAULT 0, shelf text, body text);
    ALTER TABLE items ALTER body SET STORAGE EXTERNAL;
    INSERT INTO items (id) VALUES (1), (2), (3)`);
  const connection = new Redis({ host: redis.host, port: redis.port }).on('error', () => {});
  const closers = [];
  const errors = [];
  const slots = () => sql('SELECT * FROM pg_replication_slots WHERE database = current_database()');
  const untilIdle = () => until('the slots to be idle', async () => (await slots()).every((s) => !s.active));
  onTestFinished(async () => {
    for (const close of closers.reverse()) await close();
    connection.disconnect();
    await untilIdle();
    await pool.end();
    await postgres.query(`DROP DATABASE ${name} WITH (FORCE)`);
  });

  function newCache(options: object = { connection, prefix: name }) {
    const cache = new LeaseCache({ ttlMs: 600_000, storeTimeoutMs: 10_000, onError() {}, ...options });
    for (const method of ['invalidate', 'invalidateTags', 'clear'] as const) vi.spyOn(cache, method);
    closers.push(() => cache.close());
    return cache;
  }
  const cache = newCache();

  async function follow(options = {}) {
    const tables = { items: { cache, keys: byId } };
    const feed = await followChanges({ database, name, tables, onError: (e) => errors.push(e), ...options });
    closers.push(() => feed.stop());
    return feed;
  }

  /** A connection of its own, for a transaction that stays open. */
  async function session() {
    const client = new pg.Client(database).on('error', () => {});
    await client.connect();
    closers.push(() => client.end());
    return client;
  }

  const price = (id, from = cache, options?) =>
    from.get(
      `item:${id}`,
      async () => (await sql('SELECT price FROM items WHERE id = $1', [id]))[0]?.price,
      options,
    );

  /** The distinct keys or tags that the cache was told to drop while `change` ran and the feed caught up. */
  async function dropped(feed, change, method = 'invalidate') {
    cache[method].mockClear();
    await sql(change);
    await feed.caughtUp();
    return [...new Set(cache[method].mock.calls.flat(2))].sort();
  }

  const [{ version }] = await sql("SELECT current_setting('server_version_num')::int / 10000 AS version");
  const tools = { newCache, follow, session, price, dropped, slots, untilIdle };
  return { name, version, database, connection, sql, cache, errors, ...tools };
}

/** Holds the next call of one of a recorded cache's methods at a gate, before it takes effect. */
export function holdNext(cache, method) {
  const held = gate();
  cache[method].mockImplementationOnce(async (...args) => {
    await held.wait();
    return LeaseCache.prototype[method].apply(cache, args);
  });
  return held;
}
