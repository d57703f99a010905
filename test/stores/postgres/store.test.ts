import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { ABSENT, Locks, UNGUARDED } from '../../../src/index.ts';
import { createTables, postgresStore, TABLES_SQL } from '../../../src/postgres.ts';
import { CLEAN_UP, READ, ROWS_PER_CLEAN_UP, SCAN, SWAP } from '../../../src/stores/postgres/statements.ts';
import { startChild } from '../../support/child.ts';
import { startPgBouncer } from '../../support/pgbouncer-server.ts';
import { type PostgresServer, startPostgres } from '../../support/postgres-server.ts';
import { startProxy } from '../../support/proxy.ts';
import { createRandom } from '../../support/seed.ts';
import { until } from '../../support/until.ts';
import { cacheOn, testAwkwardKeys } from '../cache-on-store.ts';
import { DAY_MS, draft, put, read, swap } from '../records.ts';

let server: PostgresServer;
beforeAll(async () => {
  server = await startPostgres();
  await server.query(TABLES_SQL);
});
afterAll(() => server.stop());

function connect(config: pg.PoolConfig = {}) {
  const pool = new pg.Pool({ ...server.config, ...config }).on('error', () => {});
  onTestFinished(() => pool.end());
  return pool;
}

const open = (config?: pg.PoolConfig) => postgresStore(connect(config));
const strict = { options: '-c default_transaction_isolation=serializable' };
const scalar = async (sql: string, ...params) => Object.values((await server.query(sql, params))[0])[0];
const countLike = (pattern: string) =>
  scalar('SELECT count(*)::int FROM leasekit_records WHERE name LIKE $1', pattern);

/** A store whose writes keep their locks, and stay invisible, until `commit`. */
async function slowCommitter() {
  const client = new pg.Client(server.config);
  await client.connect();
  onTestFinished(() => client.end());
  await client.query('BEGIN');
  const query = (config) => (config.text === CLEAN_UP ? Promise.resolve({ rows: [] }) : client.query(config));
  return { store: postgresStore({ query }), client, commit: () => client.query('COMMIT') };
}

const untilBlocked = () =>
  until('a blocked statement', () => scalar('SELECT count(*) > 0 FROM pg_locks WHERE NOT granted'));

function plantRows(prefix: string, count: number, expiry: string) {
  const columns = `1, 's', 'x', false, pg_postmaster_start_time(), now(), now() + $3::interval`;
  const sql = `INSERT INTO leasekit_records SELECT $1::text || n, ${columns} FROM generate_series(1, $2) n`;
  return server.query(sql, [prefix, count, expiry]);
}

/** Runs enough statements for the store to prepare them, and for the server to settle on a plan. */
async function warmUp(store) {
  for (let round = 0; round < 20; round++) {
    await put(store, 'warm', draft(`${round}`));
    expect((await read(store, 'warm')).data).toBe(`${round}`);
  }
}

testAwkwardKeys(open);

describe('the stored format', () => {
  test('a golden row is read, as inherited from an earlier run of the server', async () => {
    await server.query(`INSERT INTO leasekit_records
      (name, format, stamp, data, guarded, server_started_at, written_at, expires_at) VALUES
      ('golden', 1, 'a-stamp', 'é', true, '2020-01-01Z', '2020-09-13 12:26:40.123457Z', '2100-01-01Z')`);
    expect(await swap(open(), 'golden', UNGUARDED)).toMatchObject({
      data: 'é',
      stamp: expect.stringMatching(/^a-stamp@\d{16}$/),
      writtenAt: 1_600_000_000_123.457,
      inherited: true,
      wrote: false,
    });
  });

  test.each([500, 40 * DAY_MS])('a record of %i ms is written like it, in any time zone', async (ttlMs) => {
    const store = open({ options: '-c timezone=Europe/Berlin -c datestyle=German -c extra_float_digits=-5' });
    const { stamp, writtenAt } = await put(store, 'written', draft('é', { ttlMs }));
    const [row] = await server.query(`SELECT format, stamp, data, guarded,
      round(extract(epoch FROM written_at) * 1e6)::float8 / 1000 AS at,
      (extract(epoch FROM expires_at - written_at) * 1000)::float8 AS life
      FROM leasekit_records WHERE name = 'written'`);
    expect(row).toMatchObject({ format: 1, stamp, data: 'é', guarded: false, at: writtenAt });
    expect(row.life).toBeGreaterThanOrEqual(ttlMs);
    expect(row.life).toBeLessThan(ttlMs + 100);
  });
});

describe.each([
  ['read committed', {}],
  ['serializable', strict],
])('a statement that waits for a rival, with %s as the default', (level, config) => {
  test("answers with the rival's record, not with its own snapshot", async () => {
    const [store, rival] = [open(config), await slowCommitter()];
    const [held, absent] = [`held ${level}`, `absent ${level} '$&`];
    const old = await put(store, held, draft('old'));
    await swap(rival.store, held, old.stamp, draft('rival'));
    await swap(rival.store, absent, ABSENT, draft('rival'));
    const waiting = store.swap([
      { name: held, expected: old.stamp, draft: draft('late') },
      { name: absent, expected: ABSENT, draft: draft('late') },
    ]);
    await untilBlocked();
    await rival.commit();
    expect(await waiting).toMatchObject(Array(2).fill({ data: 'rival', wrote: false }));
  });

  test('takes its time of writing after the wait, for every row', async () => {
    const [store, rival] = [open(config), await slowCommitter()];
    const names = [`first ${level}`, `second ${level}`];
    await put(rival.store, names[0], draft('rival'));
    const waiting = store.swap(names.map((name) => ({ name, expected: UNGUARDED, draft: draft('mine') })));
    await untilBlocked();
    const last = await put(rival.store, names[0], draft('rival again'));
    await rival.commit();
    for (const seen of await waiting) expect(seen.writtenAt).toBeGreaterThan(last.writtenAt);
  });

  test.each([draft('late'), undefined])('does not match a row that was removed meanwhile', async (next) => {
    const [store, rival] = [open(config), await slowCommitter()];
    const old = await put(store, 'removed', draft('old'));
    await rival.client.query("DELETE FROM leasekit_records WHERE name = 'removed'");
    const waiting = swap(store, 'removed', old.stamp, next);
    await untilBlocked();
    await rival.commit();
    expect(await waiting).toMatchObject({ data: undefined, wrote: false });
    expect((await read(store, 'removed')).data).toBeUndefined();
  });
});

test.each([
  ['a read finds it', (store, name) => read(store, name), 'filled'],
  ['a delete removes it', (store, name) => swap(store, name, UNGUARDED), undefined],
])('if a write is still committing when the old record expires, %s', async (name, act, data) => {
  const [store, rival] = [open(), await slowCommitter()];
  const lease = await until('a fill within its lease', async () => {
    // A fill that came too late has locked the row, and the next lease would wait for it for ever.
    await rival.client.query('ROLLBACK; BEGIN');
    const seen = await put(store, name, draft('lease', { ttlMs: 400 }));
    return (await swap(rival.store, name, seen.stamp, draft('filled'))).wrote && seen;
  });
  await sleep(lease.writtenAt + 410 - Date.now());
  const acting = act(store, name);
  await untilBlocked();
  await rival.commit();
  expect((await acting).data).toBe(data);
  expect((await read(store, name)).data).toBe(data);
});

test('mixed batches in random orders never deadlock', async () => {
  const random = createRandom();
  const store = open();
  const names = Array.from({ length: 40 }, (_, index) => `mixed${index}`);
  const work = async () => {
    for (let round = 0; round < 15; round++) {
      const chosen = names.filter(() => random.chance(0.5)).sort(() => random.next() - 0.5);
      const swaps = (await store.read(chosen)).map(({ stamp }, index) => ({
        name: chosen[index],
        expected: random.pick([stamp, ABSENT, UNGUARDED]),
        draft: random.pick([undefined, draft('x'), draft('x', { ttlMs: 1 })]),
      }));
      expect((await store.swap(swaps)).filter((result) => result instanceof Error)).toEqual([]);
    }
  };
  await Promise.all(Array.from({ length: 8 }, work));
});

test('a batch of hits is one statement, which writes and locks nothing', async () => {
  const names = Array.from({ length: 100 }, (_, index) => `hit${index}`);
  await open().read(names, draft('x'));
  const { client } = await slowCommitter();
  const statements = [];
  const store = postgresStore({ query: (config) => statements.push(config.text) && client.query(config) });
  for (const create of [draft('y'), draft('y'), undefined]) {
    expect(await store.read(names, create)).toMatchObject(names.map(() => ({ data: 'x', wrote: false })));
  }
  expect(statements).toEqual([SWAP, READ, READ]);
  expect((await client.query('SELECT pg_current_xact_id_if_assigned() AS id')).rows).toEqual([{ id: null }]);
});

test('reads, swaps, scans and the clean-up use an index', async () => {
  await plantRows('indexed', 20_000, '1 hour');
  await server.query('ANALYZE leasekit_records');
  const swaps = { indexed1: { place: 0, expected: UNGUARDED, ttlMs: 0, guarded: false } };
  for (const [sql, argument] of [
    [READ, ['indexed1']],
    [SWAP, swaps],
    [SCAN, 'indexed1'],
    [CLEAN_UP, ROWS_PER_CLEAN_UP],
  ]) {
    const plan = JSON.stringify(await server.query(`EXPLAIN ${sql}`, [JSON.stringify(argument)]));
    expect(plan).toMatch(/Index Scan/);
    expect(plan).not.toMatch(/Seq Scan|JIT/);
  }
  const store = open();
  const found = [];
  let cursor: string | undefined;
  do {
    const page = await store.scan('indexed2', cursor);
    found.push(...page.names);
    cursor = page.cursor;
  } while (cursor);
  expect([found.length, new Set(found).size]).toEqual([1112, 1112]);
});

describe('prepared statements', () => {
  const plansOn = async (pool) => (await pool.query('SELECT name FROM pg_prepared_statements')).rows;

  test.each([
    [undefined, 2],
    [true, 2],
    [false, 0],
  ])('with prepare: %s, a direct connection holds %i', async (prepare, count) => {
    const pool = connect({ max: 1 });
    await warmUp(postgresStore(pool, { prepare }));
    expect(await plansOn(pool)).toHaveLength(count);
    expect(pool.listenerCount('acquire')).toBe(0);
  });

  test('a plan that was made for an empty table takes the index', async () => {
    await server.query(`CREATE SCHEMA emptied; SET search_path = emptied; ${TABLES_SQL}`);
    const pool = connect({ max: 1, options: '-c search_path=emptied' });
    await pool.query('VACUUM ANALYZE leasekit_records');
    const store = postgresStore(pool, { prepare: true });
    for (let round = 0; round < 10; round++)
      await Promise.all([read(store, 'a'), swap(store, 'a', UNGUARDED)]);
    const plans = await plansOn(pool);
    expect(plans).toHaveLength(2);
    for (const { name } of plans) {
      const plan = JSON.stringify((await pool.query(`EXPLAIN EXECUTE ${name}('null')`)).rows);
      expect(plan).toMatch(/Index Scan/);
      expect(plan).not.toMatch(/Seq Scan|JIT/);
    }
  });

  test.each([
    ['discarded', 'DISCARD ALL'],
    ['altered', 'ALTER TABLE leasekit_records ALTER data TYPE text COLLATE "C"'],
  ])('no call fails once they are %s', async (schema, sql) => {
    await server.query(`CREATE SCHEMA ${schema}; SET search_path = ${schema}; ${TABLES_SQL}`);
    const pool = connect({ max: 1, options: `-c search_path=${schema}` });
    const store = postgresStore(pool);
    await warmUp(store);
    await pool.query(sql);
    await warmUp(store);
    expect(await plansOn(pool)).toEqual([]);
  });

  test('they leave a table that another has come to shadow', async () => {
    await server.query('CREATE SCHEMA ahead');
    const store = open({ max: 1, options: '-c search_path=ahead,public' });
    await warmUp(store);
    await server.query(`SET search_path = ahead; ${TABLES_SQL}`);
    expect((await read(store, 'warm')).data).toBeUndefined();
  });

  test('no call fails when they are asked for behind a pooler that cannot keep them', async () => {
    const bouncer = await startPgBouncer(server, { settings: { default_pool_size: 3 } });
    onTestFinished(() => bouncer.stop());
    const stores = [1, 2, 3].map(() => postgresStore(connect(bouncer.config), { prepare: true }));
    await Promise.all(stores.map((store) => read(store, 'warm')));
    for (const store of stores) await warmUp(store);
  });

  test.each([{ prepare: 'false' }, { prepared: true }])('%o is refused', (options) => {
    expect(() => postgresStore(connect(), options)).toThrow(
      expect.objectContaining({ option: Object.keys(options)[0] }),
    );
  });
});

test('a standby is refused, even where it has no row, until it is promoted', async () => {
  const standby = await startPostgres();
  onTestFinished(() => standby.stop());
  await standby.query(TABLES_SQL);
  await put(open(standby.config), 'login', draft('x'));
  await standby.query('CHECKPOINT');
  writeFileSync(join(standby.dir, 'data', 'standby.signal'), '');
  await standby.restart();
  const store = open(standby.config);
  for (const call of [
    () => read(store, 'login'),
    () => read(store, 'absent'),
    () => store.scan('none', undefined),
    () => swap(store, 'login', UNGUARDED),
  ]) {
    await expect(call()).rejects.toThrow('Connect the pool to the primary');
  }
  await standby.query('SELECT pg_promote()');
  expect((await read(store, 'login')).data).toBe('x');
}, 60_000);

describe('row-level security', () => {
  let roles = 0;
  /** A store of the owner, which holds `row`, and one of a role with the documented grants. */
  async function secured(policy?: string) {
    const role = `secured${roles++}`;
    await server.query(`CREATE ROLE ${role}_group; CREATE ROLE ${role} LOGIN IN ROLE ${role}_group;
      CREATE SCHEMA ${role}; SET search_path = ${role}; ${TABLES_SQL}
      GRANT USAGE ON SCHEMA ${role} TO ${role}; GRANT SELECT, INSERT, UPDATE, DELETE ON leasekit_records TO ${role};
      ALTER TABLE leasekit_records ENABLE ROW LEVEL SECURITY;
      ${policy ? `CREATE POLICY p ON leasekit_records ${policy.replace('$role', role)}` : ''}`);
    const options = `-c search_path=${role}`;
    const owner = open({ options });
    await put(owner, 'row', draft('x'));
    return { role, owner, store: open({ options, user: role }) };
  }

  async function expectRefused(store) {
    for (const call of [
      () => swap(store, 'row', UNGUARDED),
      () => store.scan('row', undefined),
      () => read(store, 'row'),
    ]) {
      await expect(call()).rejects.toThrow('row-level security hides leasekit_records');
    }
  }

  test.each([
    undefined,
    'TO postgres USING (true)',
    'FOR INSERT WITH CHECK (true)',
    'AS RESTRICTIVE USING (true)',
  ])('a role that can see no row is refused, with the policy %s', async (policy) =>
    expectRefused((await secured(policy)).store),
  );

  test.each(['USING (true)', 'TO $role_group USING (true)', "TO $role USING (name LIKE 'r%')"])(
    'a role works for as long as it has the policy %s',
    async (policy) => {
      const { role, owner, store } = await secured(policy);
      expect((await store.scan('row', undefined)).names).toEqual(['row']);
      expect((await read(store, 'row')).data).toBe('x');
      await swap(store, 'row', UNGUARDED);
      expect((await read(owner, 'row')).data).toBeUndefined();
      await server.query(`DROP POLICY p ON ${role}.leasekit_records`);
      await expectRefused(store);
    },
  );
});

describe('the clean-up', () => {
  test('takes fewer rows at a time if statement_timeout cancels it, and more again afterwards', async () => {
    // Deleting more than 200 rows at once outlasts any timeout.
    await server.query(`
      CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN IF (SELECT count(*) FROM gone) > 200 THEN PERFORM pg_sleep(60); END IF; RETURN NULL; END';
      CREATE TRIGGER stall AFTER DELETE ON leasekit_records REFERENCING OLD TABLE AS gone EXECUTE FUNCTION stall()`);
    onTestFinished(async () => void (await server.query('DROP FUNCTION stall CASCADE')));
    await plantRows('slow', 400, '-1 hour');
    const [hasty, patient] = [connect({ statement_timeout: 300 }), connect()];
    const sizes = [];
    const store = postgresStore({
      query(config) {
        if (config.text !== CLEAN_UP) return patient.query(config);
        const size = Number(config.values[0]);
        sizes.push(size);
        // A slow moment must not cancel one that is small enough.
        return (size > 200 ? hasty : patient).query(config);
      },
    });
    await until(
      'the rows to go',
      async () => (await put(store, 'trigger', draft('x'))) && !(await countLike('slow%')),
    );
    expect(sizes.slice(0, 5)).toEqual([5000, 1250, 312, 128, 256]);
  });

  test('removes a bounded number of expired rows after a write, and goes on with later writes', async () => {
    await plantRows('swept', ROWS_PER_CLEAN_UP + 10, '-1 hour');
    const store = open();
    await put(store, 'trigger', draft('x'));
    await expect.poll(() => countLike('swept%')).toBe(10);
    await until(
      'the rest to go',
      async () => (await put(store, 'trigger', draft('x'))) && !(await countLike('swept%')),
    );
  });

  test('spares a value that is being written over an expired row, and does not wait for it', async () => {
    await plantRows('spared', 2, '-1 hour');
    const rival = await slowCommitter();
    expect((await read(rival.store, 'spared1', draft('new'))).wrote).toBe(true);
    await put(open(), 'trigger', draft('x'));
    await expect.poll(() => countLike('spared%')).toBe(1);
    await rival.commit();
    expect((await read(open(), 'spared1')).data).toBe('new');
  });

  test('lets a process exit that never ends its pool', async () => {
    const child = startChild(new URL('exits.worker.ts', import.meta.url), { args: [server.url] });
    onTestFinished(() => void child.kill());
    expect([(await child.exited).code, child.output()]).toEqual([0, 'written\n']);
  });
});

describe('a pool that the application shares', () => {
  test.each([
    ['the table', 'LOCK TABLE leasekit_records'],
    ['a row', "SELECT FROM leasekit_records WHERE name = 'stuck' FOR UPDATE"],
  ])('keeps half its connections while %s is locked', async (_, sql) => {
    const pool = connect({ max: 4 });
    const stores = [postgresStore(pool), postgresStore(pool)];
    // A write sets off a clean-up, which must not take one of this pool's places.
    await swap(open(), 'stuck', UNGUARDED, draft('x'));
    const { client, commit } = await slowCommitter();
    await client.query(sql);
    const write = (n = 0) => swap(stores[n % 2], 'stuck', UNGUARDED, draft('y'));
    const stuck = [write(0), write(1)];
    const refusals = await Promise.all(Array.from({ length: 8 }, (_, n) => write(n).catch(String)));
    expect(refusals).toEqual(Array(8).fill(expect.stringContaining('holds a lock on leasekit_records')));
    await expect(write()).rejects.toThrow('holds a lock');
    expect((await pool.query('SELECT 1 AS one')).rows).toEqual([{ one: 1 }]);
    await commit();
    await Promise.all(stuck);
    expect((await write()).wrote).toBe(true);
  });

  test("is used again when the store's connections have fallen silent for good", async () => {
    const proxy = await startProxy(server);
    const store = open({ port: proxy.port, max: 4 });
    onTestFinished(() => proxy.stop());
    await Promise.all([read(store, 'a'), read(store, 'b')]);
    proxy.silence(({ id }) => id < 2);
    for (const name of ['a', 'b']) read(store, name).catch(() => {});
    expect((await read(store, 'c')).stamp).toBe(ABSENT);
  });

  test('is used again when all its connections, the idle ones too, have fallen silent', async () => {
    const proxy = await startProxy(server);
    const pool = connect({ port: proxy.port, max: 4, idleTimeoutMillis: 0 });
    const store = postgresStore(pool);
    onTestFinished(() => proxy.stop());
    for (const client of await Promise.all([1, 2, 3, 4].map(() => pool.connect()))) client.release();
    proxy.silence(({ id }) => id < 4);
    for (const name of ['a', 'b']) read(store, name).catch(() => {});
    expect(await until('an answer', () => read(store, 'c'))).toMatchObject({ stamp: ABSENT });
  });

  test('gives back the place of a silent connection while another keeps answering', async () => {
    const proxy = await startProxy(server);
    const pool = connect({ port: proxy.port, max: 4 });
    const store = postgresStore(pool);
    onTestFinished(() => proxy.stop());
    await read(store, 'a');
    proxy.silence(({ id }) => id === 0);
    read(store, 'a').catch(() => {});
    const keepBusy = async () => {
      while (pool.totalCount < 3) await read(store, 'b');
    };
    await Promise.all([keepBusy(), keepBusy(), keepBusy()]);
    expect(pool.totalCount).toBeGreaterThanOrEqual(3);
  });
});

test('locks and invalidation work behind PgBouncer, and leave nothing on a connection', async () => {
  const bouncer = await startPgBouncer(server, { settings: { default_pool_size: 3 } });
  onTestFinished(() => bouncer.stop());
  const pool = connect(bouncer.config);
  const [store, other] = [postgresStore(pool), open(bouncer.config)];
  const [locks, rivals] = [store, other].map(
    (each) => new Locks({ store: each, prefix: 'pooled', storeTimeoutMs: 20_000 }),
  );
  const lease = await locks.acquire('job');
  expect(await rivals.tryAcquire('job')).toBeUndefined();
  await lease.release();
  expect(await rivals.withLock('job', async ({ fence }) => fence)).toBeGreaterThan(lease.fence);

  const [reader, writer] = [store, other].map((each) => cacheOn(each, 'pooled'));
  await reader.get('price', () => 100);
  await writer.invalidate('price');
  expect(await reader.get('price', () => 120)).toBe(120);
  await warmUp(store);
  expect(store.bus).toBeUndefined();
  expect((await pool.query('SELECT name FROM pg_prepared_statements')).rows).toEqual([]);
  expect(await scalar("SELECT count(*)::int FROM pg_locks WHERE locktype = 'advisory'")).toBe(0);
});

test.each([
  ['type parsers', { types: { getTypeParser: () => () => 'mangled' } }],
  ['binary results', { binary: true }],
])("the application's %s change nothing", async (name, config) => {
  const store = open(config);
  const { stamp, writtenAt } = await put(store, name, draft('語'));
  for (const each of [store, open()])
    expect(await read(each, name)).toMatchObject({ data: '語', stamp, writtenAt });
  expect((await store.scan(name, undefined)).names).toEqual([name]);
});

test('a crash keeps a held lock, and turns cached values into misses', async () => {
  const store = open();
  const settings = { store, prefix: 'crash', leaseMs: 60_000, storeTimeoutMs: 20_000, onError() {} };
  const lease = await new Locks(settings).acquire('job');
  await cacheOn(store, 'crash').get('price', () => 100);
  await server.restart();
  await until('the server to return', () => read(store, 'any'));
  const rivals = new Locks({ ...settings, store: open() });
  expect(await rivals.tryAcquire('job')).toBeUndefined();
  expect(await cacheOn(open(), 'crash').get('price', () => 120)).toBe(120);
  await lease.release();
  expect(await rivals.withLock('job', async ({ fence }) => fence, { waitMs: 5000 })).toBeGreaterThan(
    lease.fence,
  );
});

describe('setting up', () => {
  test('a missing table names createTables, which several processes may call at once', async () => {
    await server.query('CREATE SCHEMA fresh');
    const pool = connect({ options: '-c search_path=fresh' });
    const cache = cacheOn(postgresStore(pool), 'fresh', { onError() {} });
    await expect(cache.invalidate('key')).rejects.toThrow(/createTables\(pool\)/);
    await Promise.all(Array.from({ length: 6 }, () => createTables(pool)));
    await cache.invalidate('key');
    const tables = await server.query(
      "SELECT tablename FROM pg_tables WHERE schemaname = 'fresh' ORDER BY 1",
    );
    expect(tables).toEqual([{ tablename: 'leasekit_fences' }, { tablename: 'leasekit_records' }]);
  });

  test('where the tables exist, createTables needs no rights and waits for no writer', async () => {
    await server.query('CREATE ROLE plain LOGIN');
    await put((await slowCommitter()).store, 'writing', draft('x'));
    await expect(createTables(connect({ user: 'plain' }))).resolves.toBeUndefined();
  });

  test('a URL in place of a pool is refused without being shown', () => {
    expect(() => postgresStore(server.url)).toThrow(/got a string\. Pass new Pool/);
  });
});
