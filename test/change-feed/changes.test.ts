import { describe, expect, test } from 'vitest';
import { byId, openWorld, useServers } from './world.ts';

const servers = useServers();
const big = "repeat('x', 2500)";

describe('rows', () => {
  test('an insert, an update, a changed key and a delete each drop their keys, and nothing else', async () => {
    const { follow, dropped, price, cache, errors } = await openWorld(servers);
    const feed = await follow();
    expect([await price(1), await price(4)]).toEqual([0, undefined]);
    expect(await dropped(feed, 'INSERT INTO items VALUES (4, 40)')).toEqual(['item:4']);
    expect(await dropped(feed, 'UPDATE items SET price = 5 WHERE id = 1')).toEqual(['item:1']);
    expect([await price(1), await price(4)]).toEqual([5, 40]);
    expect(await dropped(feed, 'UPDATE items SET id = 9 WHERE id = 2')).toEqual(['item:2', 'item:9']);
    expect(await dropped(feed, 'DELETE FROM items WHERE id = 3')).toEqual(['item:3']);
    expect(await dropped(feed, 'BEGIN; DELETE FROM items; ROLLBACK')).toEqual([]);
    expect(cache.clear).toHaveBeenCalledTimes(1);
    expect(errors).toEqual([]);
  });

  test('with a full identity, the old and the new value of any column give tags; null gives none', async () => {
    const { follow, dropped, sql, cache } = await openWorld(servers);
    await sql('ALTER TABLE items REPLICA IDENTITY FULL');
    const feed = await follow({ tables: { items: { cache, tags: (row) => [row.shelf] } } });
    const move = (shelf) =>
      dropped(feed, `UPDATE items SET shelf = '${shelf}' WHERE id = 1`, 'invalidateTags');
    expect(await move('a')).toEqual(['a']);
    expect(await move('b')).toEqual(['a', 'b']);
  });

  test.each([
    ['a full identity', 'ALTER TABLE items REPLICA IDENTITY FULL'],
    [
      'an index identity',
      `UPDATE items SET body = id; ALTER TABLE items ALTER body SET NOT NULL;
       CREATE UNIQUE INDEX bodies ON items (body); ALTER TABLE items REPLICA IDENTITY USING INDEX bodies`,
    ],
  ])('a large column that did not change is known under %s', async (_name, setUp) => {
    const { follow, dropped, sql, cache, errors } = await openWorld(servers);
    await sql(`${setUp}; UPDATE items SET body = ${big} WHERE id = 1`);
    const feed = await follow({ tables: { items: { cache, keys: (row) => [`size:${row.body.length}`] } } });
    expect(await dropped(feed, 'UPDATE items SET price = 1 WHERE id = 1')).toEqual(['size:2500']);
    expect(errors).toEqual([]);
  });

  test("values are parsed by the configuration's own types", async () => {
    const { follow, dropped, cache, database } = await openWorld(servers);
    const types = { getTypeParser: () => (text) => `<${text}>` };
    const feed = await follow({ database: { ...database, types }, tables: { items: { cache, keys: byId } } });
    expect(await dropped(feed, 'DELETE FROM items WHERE id = 1')).toEqual(['item:<1>']);
  });

  test('a tag too long for any entry to have holds nothing up', async () => {
    const { follow, dropped, sql, cache, errors } = await openWorld(servers);
    await sql('ALTER TABLE items REPLICA IDENTITY FULL');
    const tables = { items: { cache, tags: (row) => [row.shelf, 'all'] } };
    const feed = await follow({ tables, waitMs: 8000 });
    expect(await dropped(feed, "UPDATE items SET shelf = repeat('x', 513)", 'invalidateTags')).toEqual([
      'all',
    ]);
    expect(errors).toEqual([]);
  });

  test('one table can feed several caches', async () => {
    const { follow, sql, cache, newCache, connection, price } = await openWorld(servers);
    const other = newCache({ connection, prefix: 'second' });
    const feed = await follow({ tables: { items: [cache, other].map((cache) => ({ cache, keys: byId })) } });
    await Promise.all([price(1), price(1, other)]);
    await sql('UPDATE items SET price = 7');
    await feed.caughtUp();
    expect([await price(1), await price(1, other)]).toEqual([7, 7]);
  });

  test.each([
    ['User', '"User"'],
    ['ITEMS', 'items'],
    ['Odd Schema.a-b', '"Odd Schema"."a-b"'],
    ['"it\'s ""a.b""; --"', '"it\'s ""a.b""; --"'],
  ])('the table %s is found, under a feed name that is a keyword', async (table, sqlName) => {
    const { follow, dropped, sql, cache } = await openWorld(servers);
    await sql(`CREATE SCHEMA "Odd Schema"; CREATE TABLE IF NOT EXISTS ${sqlName} (id int PRIMARY KEY)`);
    const feed = await follow({ name: 'order', tables: { [table]: { cache, keys: byId } } });
    expect(await dropped(feed, `INSERT INTO ${sqlName} VALUES (8)`)).toEqual(['item:8']);
  });
});

describe('rows whose keys are unknown invalidate the whole table, are reported, and stop nothing', () => {
  const forRowTwo = (odd) => (row) => (row.id === 2 ? odd(row) : byId(row));
  test.each([
    [/threw "no"/, forRowTwo(() => expect.fail('no'))],
    [/read the column shelf/, forRowTwo((row) => [`shelf:${row.shelf}`])],
    [/not an array of strings/, forRowTwo(() => undefined)],
    [/not an array of strings/, forRowTwo(() => Promise.reject(new Error('late')))],
  ])('%s', async (message, keys) => {
    const { follow, dropped, price, cache, errors } = await openWorld(servers);
    const feed = await follow({ tables: { items: { cache, keys } } });
    await price(2);
    await dropped(feed, 'UPDATE items SET price = 6 WHERE id = 2');
    expect(await price(2)).toBe(6);
    expect(errors).toMatchObject([{ code: 'FEED_UNMAPPED_ROW', message: expect.stringMatching(message) }]);
    expect(await dropped(feed, 'DELETE FROM items WHERE id = 1')).toEqual(['item:1']);
  });

  test("a value that the application's parser refuses, but only if a key could need it", async () => {
    const { follow, dropped, price, database, errors } = await openWorld(servers);
    const types = { getTypeParser: () => (text) => (text === '13' ? expect.fail('unlucky') : text) };
    const feed = await follow({ database: { ...database, types }, waitMs: 8000 });
    expect(await dropped(feed, 'UPDATE items SET price = 13 WHERE id = 1')).toEqual(['item:1']);
    expect(errors).toEqual([]);
    await price(13);
    await dropped(feed, 'INSERT INTO items VALUES (13, 6)');
    expect(await price(13)).toBe(6);
    expect(errors).toMatchObject([
      { code: 'FEED_UNMAPPED_ROW', message: expect.stringMatching(/id.*unlucky/) },
    ]);
    expect(await dropped(feed, 'DELETE FROM items WHERE id = 2')).toEqual(['item:2']);
  });

  test('a key that starts with a byte order mark', async () => {
    const { follow, dropped, sql, cache } = await openWorld(servers);
    await sql('CREATE TABLE codes (id text PRIMARY KEY)');
    const feed = await follow({ tables: { codes: { cache, keys: byId } } });
    await cache.get('item:\uFEFFa', () => 'absent');
    await dropped(feed, "INSERT INTO codes VALUES ('\uFEFFa')");
    expect(await cache.get('item:\uFEFFa', () => 'present')).toBe('present');
  });
});

describe('whole tables', () => {
  test.each([
    'TRUNCATE items; INSERT INTO items VALUES (1, 100)',
    'ALTER TABLE items ALTER price TYPE int USING price + 100',
    `CREATE TABLE fresh (id int PRIMARY KEY, price int); INSERT INTO fresh VALUES (1, 100);
     DROP TABLE items; ALTER TABLE fresh RENAME TO items`,
  ])('%s', async (change) => {
    const { follow, sql, price, dropped } = await openWorld(servers);
    const feed = await follow();
    await price(1);
    await sql(change);
    await expect.poll(() => price(1)).toBe(100);
    expect(await dropped(feed, 'DELETE FROM items WHERE id = 1')).toEqual(['item:1']);
  });

  test('a column that was rewritten while no feed ran is noticed before followChanges resolves', async () => {
    const { follow, sql, price } = await openWorld(servers);
    await (await follow()).stop();
    await price(1);
    await sql('ALTER TABLE items ALTER price TYPE int USING price + 100');
    await follow();
    expect(await price(1)).toBe(100);
  });

  test('tableTag stands in for clear, and alone it follows every change', async () => {
    const { follow, sql, price, cache } = await openWorld(servers);
    const feed = await follow({ tables: { items: { cache, tableTag: 'items' } } });
    await cache.get('other', () => 'kept');
    for (const [change, expected] of [
      ['UPDATE items SET price = 3', 3],
      ['TRUNCATE items', undefined],
    ]) {
      await price(1, cache, { tags: ['items'] });
      await sql(change);
      await feed.caughtUp();
      expect(await price(1, cache, { tags: ['items'] })).toBe(expected);
    }
    expect(await cache.get('other', () => 'lost')).toBe('kept');
  });
});

describe('partitions', () => {
  async function partitioned() {
    const world = await openWorld(servers);
    await world.sql(`
      DROP TABLE items;
      CREATE TABLE items (id int PRIMARY KEY, price int) PARTITION BY RANGE (id);
      CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (10);
      CREATE TABLE high PARTITION OF items FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
      CREATE TABLE deep PARTITION OF high FOR VALUES WITH (MODULUS 1, REMAINDER 0);
      INSERT INTO items VALUES (1, 1)`);
    return { ...world, feed: await world.follow() };
  }
  const addPartition = 'CREATE TABLE late PARTITION OF items FOR VALUES FROM (20) TO (30)';

  test('a row that moves between partitions drops both keys', async () => {
    const { dropped, feed } = await partitioned();
    expect(await dropped(feed, 'UPDATE items SET id = 11')).toEqual(['item:1', 'item:11']);
  });

  test.each(['TRUNCATE low', 'DROP TABLE low', 'ALTER TABLE items DETACH PARTITION low'])(
    '%s',
    async (change) => {
      const { price, sql } = await partitioned();
      expect(await price(1)).toBe(1);
      await sql(change);
      await expect.poll(() => price(1)).toBeUndefined();
    },
  );

  test('a new partition is followed from its first row', async () => {
    const { price, dropped, feed } = await partitioned();
    await price(21);
    await dropped(feed, `${addPartition}; INSERT INTO items VALUES (21, 2)`);
    expect(await price(21)).toBe(2);
    expect(await dropped(feed, 'DELETE FROM late')).toEqual(['item:21']);
  });

  test('a partition that came and went while no feed ran leaves nothing behind', async () => {
    const { price, sql, feed, follow } = await partitioned();
    await feed.stop();
    await sql(`${addPartition}; INSERT INTO items VALUES (21, 2)`);
    expect(await price(21)).toBe(2);
    await sql('DROP TABLE late');
    await follow();
    expect(await price(21)).toBeUndefined();
  });

  test('a child table that inherits is followed too', async () => {
    const { sql, follow, dropped } = await openWorld(servers);
    await sql('CREATE TABLE child (PRIMARY KEY (id)) INHERITS (items)');
    expect(await dropped(await follow(), 'INSERT INTO child VALUES (7)')).toEqual(['item:7']);
  });
});
