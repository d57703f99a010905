import pg from 'pg';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { recoveringPool } from '../../../src/cli/connect/postgres-pool.ts';
import { ABSENT, UNGUARDED } from '../../../src/index.ts';
import { postgresStore, TABLES_SQL } from '../../../src/postgres.ts';
import { SWAP } from '../../../src/stores/postgres/statements.ts';
import { startPgBouncer } from '../../support/pgbouncer-server.ts';
import { type PostgresServer, startPostgres } from '../../support/postgres-server.ts';
import { startProxy } from '../../support/proxy.ts';
import { uniquePrefix } from '../../support/stores.ts';
import { until } from '../../support/until.ts';
import { draft, read, swap } from '../records.ts';

const HELD_UP = 'still waiting on the server';

let server: PostgresServer;
beforeAll(async () => {
  // Commits wait for the absent standby only in roles that turn synchronous_commit on again.
  server = await startPostgres({
    settings: { synchronous_standby_names: 'away', synchronous_commit: 'local' },
  });
  await server.query(`${TABLES_SQL}
    CREATE ROLE plain LOGIN; GRANT SELECT, INSERT, UPDATE, DELETE ON leasekit_records TO plain;
    CREATE ROLE synced LOGIN IN ROLE plain; ALTER ROLE synced SET synchronous_commit = on`);
});
afterAll(() => server.stop());

function connect(config: pg.PoolConfig) {
  const pool = new pg.Pool({ ...server.config, user: 'plain', max: 4, ...config }).on('error', () => {});
  onTestFinished(() => pool.end());
  return pool;
}

/** Only writes get the short `query_timeout`, so that a slow moment fails no read and no look at the server. */
function withHastyWrites(pool: pg.Pool) {
  const query = (config) => pool.query(config.text === SWAP ? { ...config, query_timeout: 500 } : config);
  return { options: pool.options, query };
}

async function proxied() {
  const proxy = await startProxy(server);
  onTestFinished(() => proxy.stop());
  return proxy;
}

const write = (store) => swap(store, uniquePrefix(), UNGUARDED, draft('x'));
const untilWritten = (store) => until('a write', () => write(store));
const WAITING = "FROM pg_stat_activity WHERE wait_event IN ('relation', 'SyncRep')";
const countWaiting = async () => (await server.query(`SELECT ${WAITING}`)).length;
const untilWaiting = (count: number) =>
  until('statements to wait', async () => (await countWaiting()) === count);

async function endWaits() {
  await until(
    'the waits to end',
    async () => (await server.query(`SELECT pg_cancel_backend(pid) ${WAITING}`)).length === 0,
  );
}

async function lockTable() {
  const client = new pg.Client(server.config);
  await client.connect();
  onTestFinished(() => client.end().then(endWaits));
  await client.query('BEGIN; LOCK TABLE leasekit_records');
  return () => client.query('COMMIT');
}

describe('a statement whose connection is closed while the table is locked', () => {
  test.each([
    [4, 2],
    [1, 1],
  ])('keeps its place after query_timeout, in a pool of %i', async (max, places) => {
    const store = postgresStore(withHastyWrites(connect({ max })));
    const unlock = await lockTable();
    for (let n = 0; n < places; n++) await expect(write(store)).rejects.toThrow('Query read timeout');
    await expect(write(store)).rejects.toThrow(HELD_UP);
    expect(await countWaiting()).toBe(places);
    await unlock();
    await untilWritten(store);
  });

  test("keeps its place after PgBouncer's own time-out", async () => {
    const bouncer = await startPgBouncer(server, { settings: { query_timeout: 1.5 } });
    onTestFinished(() => bouncer.stop());
    const store = postgresStore(connect({ ...bouncer.config, max: 2 }));
    const unlock = await lockTable();
    await expect(write(store)).rejects.toThrow(/query.timeout/);
    await expect(write(store)).rejects.toThrow(HELD_UP);
    await unlock();
    await untilWritten(store);
  });
});

describe('a statement that timed out on a silent connection', () => {
  async function timedOut() {
    const proxy = await proxied();
    const store = postgresStore(withHastyWrites(connect({ port: proxy.port, max: 2 })));
    await read(store, 'a');
    proxy.silence(({ id }) => id === 0);
    await expect(write(store)).rejects.toThrow('Query read timeout');
    return { proxy, store };
  }

  test('keeps no call waiting while the server is away, and gives its place back afterwards', async () => {
    const { proxy, store } = await timedOut();
    const outage = proxy.refuse();
    await expect(read(store, 'a')).rejects.toThrow(/ECONNRESET|EPIPE|terminated/);
    outage.release();
    expect((await read(store, 'a')).stamp).toBe(ABSENT);
  });

  test('gives its place back if the role may not look', async () => {
    await server.query('REVOKE SELECT ON pg_stat_activity FROM PUBLIC');
    onTestFinished(async () => void (await server.query('GRANT SELECT ON pg_stat_activity TO PUBLIC')));
    expect((await read((await timedOut()).store, 'a')).stamp).toBe(ABSENT);
  });
});

describe('a commit that waits for an absent standby', () => {
  test.each([
    ['as it is', {}],
    ['after query_timeout', {}, withHastyWrites],
    ['under SET ROLE', { options: '-c role=plain' }],
  ])('keeps its place %s, and leaves the loaders half the pool', async (_, config, wrap = (pool) => pool) => {
    const pool = connect({ user: 'synced', ...config });
    onTestFinished(endWaits);
    const store = postgresStore(wrap(pool));
    for (let n = 0; n < 2; n++) write(store).catch(() => {});
    await untilWaiting(2);
    await expect(write(store)).rejects.toThrow(HELD_UP);
    expect(await countWaiting()).toBe(2);
    expect((await pool.query('SELECT 1 AS one')).rows).toEqual([{ one: 1 }]);
    await endWaits();
    await until('a read', () => read(store, 'a'));
  });

  test('does not keep the place of a silent connection too', async () => {
    const proxy = await startProxy(server);
    const store = postgresStore(connect({ user: 'synced', port: proxy.port }));
    onTestFinished(() => proxy.stop().then(endWaits));
    write(store).catch(() => {});
    await untilWaiting(1);
    await read(store, 'a');
    proxy.silence(({ id }) => id === 1);
    read(store, 'a').catch(() => {});
    expect((await read(store, 'b')).stamp).toBe(ABSENT);
  });

  test("keeps its connection in the command's pool", async () => {
    const proxy = await proxied();
    const address = { url: `postgres://synced@${proxy.host}:${proxy.port}/postgres`, servers: [proxy] };
    const pool = recoveringPool(pg, { address, timeoutMs: 1000 });
    onTestFinished(() => endWaits().then(() => pool.end()));
    const looks = proxy.watch(({ sent }) => sent.includes('pg_locks'));
    let failure: unknown;
    write(postgresStore(pool)).catch((error) => {
      failure = error;
    });
    await until('a second look', () => looks.size >= 2 || failure);
    expect(failure).toBeUndefined();
  });
});
