import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect, promisify } from 'node:util';
import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { root } from '../../scripts/programs.mjs';
import { LeaseCache, memoryStore } from '../../src/index.ts';
import { dropChangeFeed, followChanges } from '../../src/postgres.ts';
import { startPostgres } from '../support/postgres-server.ts';
import { startProxy } from '../support/proxy.ts';
import { byId, openWorld, useServers } from './world.ts';

const servers = useServers();
const refused = (message) => ({ code: 'FEED_REFUSED', message: expect.stringMatching(message) });

describe('refusals name the fix and change nothing', () => {
  const recreate = (definition) => `DROP TABLE items; CREATE ${definition}`;
  test.each([
    ['DROP TABLE items', byId, /items does not exist/],
    [recreate('TABLE items (id int)'), byId, /updates fail.*ALTER TABLE public.items REPLICA IDENTITY FULL/],
    [recreate('TABLE items (id int PRIMARY KEY DEFERRABLE)'), byId, /no replica identity/],
    ['ALTER TABLE items REPLICA IDENTITY NOTHING', byId, /no replica identity/],
    ['CREATE TABLE child () INHERITS (items)', byId, /public.child has no replica identity/],
    ['ALTER TABLE items SET UNLOGGED', byId, /SET LOGGED/],
    [recreate('VIEW items AS SELECT 1 AS id'), byId, /not a plain table/],
    ['SELECT', (row) => [`${row.shelf}`], /keys reads the column "shelf".*REPLICA IDENTITY FULL/],
    ['SELECT', (row) => [JSON.stringify(row)], /reads the column "price"/],
    ['SELECT', (row) => [`${row.itemId}`], /"itemId", but public.items has only id, price/],
    ['SELECT', (row) => [row.id], /String\(row.id\)/],
    ['SELECT', async (row) => byId(row), /cannot be async/],
    [
      recreate('TABLE items (id int, price int, PRIMARY KEY (id) INCLUDE (price))'),
      (row) => [`${row.price}`],
      /does not carry/,
    ],
  ])('%s, with keys %s', async (setUp, keys, message) => {
    const { sql, follow, cache, slots } = await openWorld(servers);
    await sql(setUp);
    await expect(follow({ tables: { items: { cache, keys } } })).rejects.toMatchObject(refused(message));
    expect([await slots(), await sql('SELECT * FROM pg_publication')]).toEqual([[], []]);
  });

  test.each([
    "FOR TABLE items WITH (publish = 'insert')",
    'FOR TABLE items WHERE (id > 1)',
    'FOR TABLE items WITH (publish_via_partition_root)',
  ])('a publication %s', async (definition) => {
    const { sql, follow, name } = await openWorld(servers);
    await sql(`CREATE PUBLICATION ${name} ${definition}`);
    await expect(follow()).rejects.toMatchObject(refused(/does not suit/));
  });

  test("another program's slot is left alone", async () => {
    const { sql, follow, name, slots } = await openWorld(servers);
    await sql("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", [name]);
    const before = await slots();
    await expect(follow()).rejects.toMatchObject(refused(/Choose another name/));
    expect(await slots()).toEqual(before);
  });

  test.each([
    [{ wal_level: 'replica' }, /ALTER SYSTEM SET wal_level = logical/],
    [{ synchronous_standby_names: '*' }, /List the real standbys by name/],
  ])('a server with %o', async (settings, message) => {
    const server = await startPostgres({ settings });
    onTestFinished(() => server.stop());
    const tables = { items: { cache: new LeaseCache({ ttlMs: 1000 }), keys: byId } };
    const starting = followChanges({ database: server.url, name: 'feed', tables });
    await expect(starting).rejects.toMatchObject(refused(message));
  });

  test('a role needs REPLICATION, and no more than a publication of its own', async () => {
    const { sql, follow, database, name, dropped } = await openWorld(servers);
    await sql('CREATE ROLE plain LOGIN');
    const start = () => follow({ database: { ...database, user: 'plain' } });
    await expect(start()).rejects.toMatchObject(refused(/ALTER ROLE ... REPLICATION/));
    await sql(`ALTER ROLE plain REPLICATION; CREATE PUBLICATION ${name} FOR TABLE items;
      ALTER PUBLICATION ${name} OWNER TO plain`);
    expect(await dropped(await start(), 'DELETE FROM items WHERE id = 1')).toEqual(['item:1']);
  });

  test('a store that cannot clear needs tableTag', async () => {
    const { follow, newCache, slots, untilIdle, price, sql } = await openWorld(servers);
    const cache = newCache({ store: Object.assign(memoryStore(), { scan: undefined }) });
    const starting = follow({ tables: { items: { cache, keys: byId } } });
    await expect(starting).rejects.toMatchObject(refused(/set tables.items.tableTag/));
    await untilIdle();
    expect(await slots()).toEqual([]);

    await price(1, cache, { tags: ['all'] });
    await sql('UPDATE items SET price = 2');
    await follow({ tables: { items: { cache, keys: byId, tableTag: 'all' } } });
    expect(await price(1, cache, { tags: ['all'] })).toBe(2);
  });
});

describe('options', () => {
  const cache = new LeaseCache({ ttlMs: 1000 });
  const good = () => ({
    database: servers.postgres.url,
    name: 'feed',
    tables: { items: { cache, keys: byId } },
  });

  test.each([
    [{ name: 'my-shop' }, 'name'],
    [{ name: 'x'.repeat(49) }, 'name'],
    [{ database: undefined }, 'database'],
    [{ database: new pg.Pool({ host: '127.0.0.1', port: 1 }) }, 'database'],
    [{ tables: {} }, 'tables'],
    [{ tables: { items: { keys: byId } } }, 'tables.items.cache'],
    [{ tables: { items: { cache } } }, 'tables.items'],
    [{ tables: { items: { cache, keys: ['a'] } } }, 'tables.items.keys'],
    [{ tables: { items: { cache, key: byId } } }, 'key'],
    [{ tables: { items: { cache, tableTag: 'x'.repeat(513) } } }, 'tables.items.tableTag'],
    [{ waitMs: '5' }, 'waitMs'],
    [{ takeover: 1000 }, 'takeover'],
  ])('bad option %# is named', async (bad, option) => {
    await expect(followChanges({ ...good(), ...bad })).rejects.toMatchObject({
      code: 'INVALID_OPTION',
      option,
    });
  });

  test('no error shows a password', async () => {
    const proxy = await startProxy(servers.postgres);
    onTestFinished(() => proxy.stop());
    proxy.refuse();
    const [open, closed] = [servers.postgres.port, proxy.port].map((port) => `127.0.0.1:${port}`);
    const urls = [
      `postgres://postgres:s3cret@${closed}/postgres`,
      `postgres://nobody:s3cret@${open}/postgres`,
      `postgres://postgres:s3cret@127.0.0.1:port/postgres`,
      `postgres://postgres:s3cret#1@${open}/postgres`,
      `postgres://${open}/s3cret@${open}/postgres`,
      `postgres:s3cret@${open}/postgres`,
      `host=127.0.0.1 port=${proxy.port} password=s3cret`,
    ];
    const attempts = urls.flatMap((url) => [
      url,
      { ...good(), name: url },
      { ...good(), database: url },
      { ...good(), database: { connectionString: url } },
    ]);
    for (const options of attempts) {
      for (const call of [followChanges, dropChangeFeed]) {
        const error = await call(options).catch((error) => error);
        expect(error.code).toMatch(/^(INVALID|FEED)_/);
        expect(inspect(error, { depth: 9, showHidden: true })).not.toContain('s3cret');
      }
    }
  });
});

test('dropChangeFeed removes the slot and the publication, but not under a running feed', async () => {
  const { follow, sql, slots, database, name } = await openWorld(servers);
  const feed = await follow();
  expect(await slots()).toMatchObject([{ slot_name: name, temporary: false }]);
  await expect(dropChangeFeed({ database, name })).rejects.toMatchObject(refused(/still running/));
  await feed.stop();
  expect(await feed.status()).toEqual({ role: 'stopped' });
  await expect(feed.caughtUp()).rejects.toMatchObject({ code: 'CLOSED' });
  await dropChangeFeed({ database, name });
  await dropChangeFeed({ database, name });
  expect([await slots(), await sql('SELECT * FROM pg_publication')]).toEqual([[], []]);
});

test('without its peers the entry point loads, and followChanges names what to install', async () => {
  const dir = mkdtempSync(join(tmpdir(), 'leasekit-no-peer-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  cpSync(join(root, 'src'), join(dir, 'src'), { recursive: true });
  mkdirSync(join(dir, 'node_modules'));
  for (const name of [...Object.keys(manifest.dependencies), 'tsx']) {
    symlinkSync(join(root, 'node_modules', name), join(dir, 'node_modules', name));
  }
  writeFileSync(join(dir, 'package.json'), '{ "type": "module" }');
  const code = `
    import { LeaseCache } from './src/index.ts';
    import { followChanges } from './src/postgres.ts';
    const tables = { items: { cache: new LeaseCache({ ttlMs: 1 }), tableTag: 'all' } };
    followChanges({ database: '${servers.postgres.url}', name: 'feed', tables }).catch((e) => console.log(e.message));`;
  const args = ['--import', 'tsx', '--input-type=module', '--eval', code];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: dir, env: {} });
  expect(stdout).toContain('npm install pg-logical-replication');
});
