import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openWorld, useServers } from './world.ts';

const servers = useServers();

describe('domains', () => {
  const keys = (row) => [JSON.stringify(row.id)];

  test.each([
    ['int', 'outer_domain', '7', 7],
    ['boolean', 'outer_domain', 't', true],
    ['bytea', 'inner_domain', '\\xbeef', Buffer.from('beef', 'hex')],
    ['int[]', 'outer_domain', '{1,2}', [1, 2]],
    ['int', 'inner_domain[]', '{1,2}', '{1,2}'],
  ])('over %s, a key of type %s is parsed as a query parses it', async (base, type, text, id) => {
    const { sql, follow, dropped, cache, errors } = await openWorld(servers);
    await sql(`CREATE DOMAIN inner_domain AS ${base}; CREATE DOMAIN outer_domain AS inner_domain;
      CREATE TABLE codes (id ${type} PRIMARY KEY); INSERT INTO codes VALUES ('${text}')`);
    expect(await sql('SELECT id FROM codes')).toEqual([{ id }]);
    const feed = await follow({ tables: { codes: { cache, keys } } });
    expect(await dropped(feed, 'DELETE FROM codes')).toEqual(keys({ id }));
    expect(errors).toEqual([]);
  });

  test('a made-up row has the base type too', async () => {
    const { sql, follow, cache } = await openWorld(servers);
    await sql('CREATE DOMAIN code AS int; ALTER TABLE items ALTER id TYPE code');
    const starting = follow({ tables: { items: { cache, keys: (row) => [row.id] } } });
    await expect(starting).rejects.toThrow(/String\(row.id\)/);
  });

  test('a key that becomes a domain under a running feed is never missed', async () => {
    const { sql, follow, dropped, cache } = await openWorld(servers);
    const feed = await follow({ tables: { items: { cache, keys } } });
    await cache.get('1', () => 'old');
    await dropped(feed, 'CREATE DOMAIN code AS int; ALTER TABLE items ALTER id TYPE code; DELETE FROM items');
    expect(await cache.get('1', () => 'new')).toBe('new');
    await sql('INSERT INTO items VALUES (2)');
    await expect.poll(() => dropped(feed, 'UPDATE items SET price = 1')).toEqual(['2']);
  });
});

describe('encodings', () => {
  const openIn = (encoding) => openWorld(servers, `TEMPLATE template0 ENCODING '${encoding}'`);
  const spoil = (encoding) => `UPDATE items SET price = 4, body = convert_from('\\x81', '${encoding}')`;

  test.each(['LATIN1', 'SQL_ASCII'])('%s is followed whatever bytes it holds', async (encoding) => {
    const { sql, follow, dropped, cache, errors } = await openIn(encoding);
    await sql("UPDATE items SET shelf = 'café'; ALTER TABLE items REPLICA IDENTITY FULL");
    const feed = await follow({ tables: { items: { cache, keys: (row) => [row.shelf] } }, waitMs: 8000 });
    expect(await dropped(feed, spoil(encoding))).toEqual(['café']);
    expect(errors).toEqual([]);
  });

  test.each(['running', 'stopped'])('a byte with no UTF-8 costs a %s feed only its slot', async (state) => {
    const { sql, follow, dropped, price, errors, slots } = await openIn('WIN1252');
    let feed = await follow();
    await price(1);
    if (state === 'stopped') await feed.stop();
    await sql(spoil('WIN1252'));
    if (state === 'stopped') feed = await follow();
    await feed.caughtUp();
    expect(await price(1)).toBe(4);
    expect(errors[0].message).toMatch(/0x81/);
    expect(errors.map(({ code }) => code)).toContain('FEED_SLOT_LOST');
    await expect.poll(slots).toMatchObject([{ temporary: false, active: true }]);
    expect(await dropped(feed, 'DELETE FROM items WHERE id = 2')).toEqual(['item:2']);
  });
});

describe("the application's settings of pg do not reach the feed's own queries", () => {
  async function expectOneFollower({ follow, dropped, errors }, options?) {
    const feeds = [await follow(options), await follow(options)];
    expect(await dropped(feeds[1], 'DELETE FROM items WHERE id = 1')).toEqual(['item:1']);
    const statuses = await Promise.all(feeds.map((feed) => feed.status()));
    expect(statuses).toMatchObject([{ role: 'following', followed: true }, { role: 'standing-by' }]);
    expect(errors).toEqual([]);
  }

  test('binary in the configuration', async () => {
    const world = await openWorld(servers);
    await expectOneFollower(world, { database: { ...world.database, binary: true } });
  });

  test('pg.defaults.binary', async () => {
    const world = await openWorld(servers);
    pg.defaults.binary = true;
    onTestFinished(() => {
      pg.defaults.binary = false;
    });
    await expectOneFollower(world);
  });

  test('global type parsers', async () => {
    const world = await openWorld(servers);
    for (const name of ['INT8', 'BOOL', 'OID', 'JSON', 'TEXT', 'NUMERIC', 'PG_LSN']) {
      const type = pg.types.builtins[name];
      const original = pg.types.getTypeParser(type);
      pg.types.setTypeParser(type, (text) => ({ text }));
      onTestFinished(() => pg.types.setTypeParser(type, original));
    }
    await expectOneFollower(world);
  });
});
