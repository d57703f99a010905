import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { parseCoverage } from '../../src/change-feed/coverage.ts';
import { digest } from '../../src/common/digest.ts';
import { openWorld, useServers } from './world.ts';

const servers = useServers();

describe('a partition that is set unlogged', () => {
  async function partitioned() {
    const world = await openWorld(servers);
    await world.sql(`
      DROP TABLE items; CREATE TABLE items (id int PRIMARY KEY, price int) PARTITION BY RANGE (id);
      CREATE TABLE rest PARTITION OF items DEFAULT; INSERT INTO items VALUES (1, 1)`);
    return { ...world, feed: await world.follow() };
  }

  test('is reported, and invalidated once it is logged again', async () => {
    const { sql, price, errors } = await partitioned();
    await sql('ALTER TABLE rest SET UNLOGGED');
    await expect
      .poll(() => errors)
      .toMatchObject([{ code: 'FEED_REFUSED', message: expect.stringMatching(/rest SET LOGGED/) }]);
    expect(await price(1)).toBe(1);
    await sql('UPDATE items SET price = 2');
    await sql('ALTER TABLE rest SET LOGGED');
    await expect.poll(() => price(1)).toBe(2);
  });

  test('and logged again between two readings is invalidated', async () => {
    const { sql, price, feed, follow } = await partitioned();
    await feed.stop();
    await price(1);
    await sql('ALTER TABLE rest SET UNLOGGED');
    await sql('UPDATE items SET price = 2');
    await sql('ALTER TABLE rest SET LOGGED');
    await follow();
    expect(await price(1)).toBe(2);
  });
});

test.each([
  ['mood', 'sad'],
  ['mood[]', '{sad}'],
  ['moods', '{sad}'],
])('renaming a label of an enum invalidates a table with a column of type %s', async (type, value) => {
  const { sql, follow, cache } = await openWorld(servers);
  await sql(`CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN moods AS mood[];
    ALTER TABLE items ADD mood ${type} DEFAULT '${value}'`);
  await follow();
  const mood = () => cache.get('item:1', async () => (await sql('SELECT mood FROM items'))[0].mood);
  expect(await mood()).toBe(value);
  await sql("ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'");
  await expect.poll(mood).toContain('glad');
});

test("a plain table's mark is the one that 0.1.0 wrote, and a rewrite keeps it", async () => {
  const { sql, follow, cache } = await openWorld(servers);
  await (await follow()).stop();
  const [{ oid, revision, comment }] = await sql(`
    SELECT attrelid AS oid, md5(string_agg(xmin::text, ' ' ORDER BY attnum)) AS revision,
      (SELECT obj_description(oid, 'pg_publication') FROM pg_publication) AS comment
    FROM pg_attribute WHERE attrelid = 'items'::regclass AND attnum > 0 GROUP BY attrelid`);
  expect(parseCoverage(comment).definitions).toEqual({ items: digest([[oid, revision]]) });
  await sql('VACUUM FULL items');
  await follow();
  expect(cache.clear).toHaveBeenCalledTimes(1);
});

test.each([
  ['permanent', ''],
  ['temporary', 'next'],
])('a start waits until the follower of a %s slot has invalidated a migration', async (_slot, version) => {
  const { sql, follow, price } = await openWorld(servers);
  await sql('UPDATE items SET price = 5');
  await follow();
  // A clock that stands still holds back the reading that is due every second.
  const clock = vi.spyOn(performance, 'now').mockReturnValue(performance.now());
  onTestFinished(() => clock.mockRestore());
  await follow({ version });
  expect(await price(1)).toBe(5);
  await sql('ALTER TABLE items ALTER price TYPE int USING price * 2');
  await follow({ version });
  expect(await price(1)).toBe(10);
});

describe('inheritance', () => {
  test('a child that comes later is followed, and one that leaves takes its rows along', async () => {
    const { sql, follow, dropped, price } = await openWorld(servers);
    const feed = await follow();
    await price(7);
    await sql('CREATE TABLE child (PRIMARY KEY (id)) INHERITS (items); INSERT INTO child VALUES (7, 1)');
    await expect.poll(() => price(7)).toBe(1);
    await feed.caughtUp();
    expect(await dropped(feed, 'UPDATE items SET price = 2 WHERE id = 7')).toEqual(['item:7']);
    expect(await price(7)).toBe(2);
    await sql('ALTER TABLE child NO INHERIT items');
    await expect.poll(() => price(7)).toBeUndefined();
  });

  test("a session's temporary child does not stop the feed", async () => {
    const { session, follow, dropped } = await openWorld(servers);
    await (await session()).query('CREATE TEMPORARY TABLE scratch () INHERITS (items)');
    expect(await dropped(await follow(), 'DELETE FROM items WHERE id = 1')).toEqual(['item:1']);
  });
});

test('row-level security hides no change from the feed', async () => {
  const { sql, follow, dropped, database, name, errors } = await openWorld(servers);
  await sql(`CREATE ROLE tenant LOGIN REPLICATION; GRANT CREATE ON DATABASE ${name} TO tenant;
    ALTER TABLE items OWNER TO tenant, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE POLICY nothing ON items USING (false)`);
  const feed = await follow({ database: { ...database, user: 'tenant' } });
  expect(await dropped(feed, 'DELETE FROM items WHERE id = 1')).toEqual(['item:1']);
  expect(errors).toEqual([]);
});
