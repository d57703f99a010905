// PostgreSQL 18 refuses to change a published row whose replica identity has a generated column that is not sent.
import { describe, expect, test } from 'vitest';
import { obstructed } from '../../src/change-feed/coverage.ts';
import { checkMappers, relationProblem } from '../../src/change-feed/refusals.ts';
import { openWorld, useServers } from './world.ts';

const servers = useServers();
const FULL = 'ALTER TABLE items REPLICA IDENTITY FULL';
const UPDATE = 'UPDATE items SET price = price + 1 WHERE id = 1';
const addTwice = (kind) => `ALTER TABLE items ADD twice int GENERATED ALWAYS AS (2 * id) ${kind}`;
const refused = (message) => ({ code: 'FEED_REFUSED', message: expect.stringMatching(message) });

describe('a stored column blocks no write', () => {
  test.each([
    ['a full identity', FULL],
    ['the primary key', 'ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id, twice)'],
  ])('in %s', async (_name, identity) => {
    const { sql, follow, dropped, errors } = await openWorld(servers);
    await sql(`${addTwice('STORED')}; ${identity}`);
    const feed = await follow();
    expect(await dropped(feed, UPDATE)).toEqual(['item:1']);
    expect(await dropped(feed, 'DELETE FROM items WHERE id = 2')).toEqual(['item:2']);
    await feed.stop();
    await sql(UPDATE);
    expect(errors).toEqual([]);
  });

  test('when it is added later', async () => {
    const { sql, follow, dropped } = await openWorld(servers);
    await sql(FULL);
    expect(await dropped(await follow(), `${addTwice('STORED')}; ${UPDATE}`)).toEqual(['item:1']);
  });

  test('under a publication and a slot that were made without it', async () => {
    const { sql, follow, dropped, price, name, version } = await openWorld(servers);
    await sql(`${addTwice('STORED')}; ${FULL}`);
    await (await follow()).stop();
    await price(1);
    await sql(UPDATE);
    if (version >= 18) await sql(`ALTER PUBLICATION ${name} SET (publish_generated_columns = none)`);
    const feed = await follow();
    expect(await price(1)).toBe(1);
    expect(await dropped(feed, UPDATE)).toEqual(['item:1']);
  });
});

test("a refused start leaves somebody else's publication as it is", async () => {
  const { sql, follow, cache, name } = await openWorld(servers);
  await sql(`CREATE PUBLICATION ${name} FOR TABLE items`);
  const before = await sql('SELECT * FROM pg_publication');
  const tables = { itmes: { cache, keys: (row) => [`${row.id}`] } };
  await expect(follow({ tables })).rejects.toMatchObject(refused(/does not exist/));
  expect(await sql('SELECT * FROM pg_publication')).toEqual(before);
});

test('a stored column gives keys from PostgreSQL 18, and is refused before', async () => {
  const { sql, follow, dropped, cache, version } = await openWorld(servers);
  await sql(`${addTwice('STORED')}; ${FULL}`);
  const starting = follow({ tables: { items: { cache, keys: (row) => [`${row.twice}`] } } });
  if (version < 18) await expect(starting).rejects.toMatchObject(refused(/generated and not in the log/));
  else expect(await dropped(await starting, 'UPDATE items SET id = 5 WHERE id = 1')).toEqual(['10', '2']);
});

describe('a column of the default kind, which is virtual from PostgreSQL 18, blocks no write', () => {
  async function openGenerating() {
    const world = await openWorld(servers);
    const isVirtual = world.version >= 18;
    return { ...world, isVirtual, add: addTwice(isVirtual ? '' : 'STORED') };
  }

  test('beside a primary key', async () => {
    const { sql, follow, dropped, add } = await openGenerating();
    await sql(add);
    expect(await dropped(await follow(), UPDATE)).toEqual(['item:1']);
  });

  test.each(['before the first start', 'while no feed ran'])('in a full identity, added %s', async (when) => {
    const { sql, follow, add, isVirtual } = await openGenerating();
    if (when === 'while no feed ran') await (await follow()).stop();
    await sql(`${add}; ${FULL}`);
    if (isVirtual) await expect(follow()).rejects.toMatchObject(refused(/virtual column "twice"/));
    else await follow();
    await sql(UPDATE);
    expect(await sql('SELECT FROM pg_publication_rel')).toHaveLength(isVirtual ? 0 : 1);
  });

  test.each([
    ['a table', FULL],
    [
      'a partition',
      `DROP TABLE items; CREATE TABLE items (id int PRIMARY KEY, price int) PARTITION BY RANGE (id);
       CREATE TABLE rest PARTITION OF items DEFAULT; ALTER TABLE rest REPLICA IDENTITY FULL;
       INSERT INTO items VALUES (1, 0)`,
    ],
  ])('in the full identity of %s that is being followed, and nothing stays stale', async (_name, setUp) => {
    const { sql, follow, dropped, price, errors, add, isVirtual } = await openGenerating();
    await sql(setUp);
    const feed = await follow();
    await sql(add);
    if (isVirtual) await expect.poll(() => errors[0]).toMatchObject(refused(/virtual column "twice"/));
    await price(1);
    await sql(UPDATE);
    if (isVirtual) await expect(feed.caughtUp({ waitMs: 200 })).rejects.toThrow(/did not catch up/);
    await sql('ALTER TABLE items DROP twice');
    await feed.caughtUp();
    expect(await price(1)).toBe(1);
    expect(await dropped(feed, UPDATE)).toEqual(['item:1']);
  });
});

describe('decisions about a virtual column', () => {
  const id = { name: 'id', carried: true };
  const virtual = { name: 'twice', virtual: true, omitted: true };
  const table = { table: 'items', oid: 1, sqlName: 'items', kind: 'r', logged: true, columns: [id, virtual] };

  test('only a full identity is refused, and only where rows are held', () => {
    expect(relationProblem({ ...table, hasFullIdentity: true })).toMatchObject(refused(/"twice"/));
    expect(relationProblem({ ...table, hasFullIdentity: true, kind: 'p' })).toBeUndefined();
    expect(relationProblem(table)).toBeUndefined();
  });

  test('no advice is to use a full identity', () => {
    const keyless = { ...table, columns: [{ name: 'id' }, virtual] };
    const target = { table: 'items', keys: (row) => [`${row.id}`] };
    expect(relationProblem(keyless).message).toMatch(/REPLICA IDENTITY USING INDEX/);
    expect(() => checkMappers(target, keyless, () => String)).toThrow(/REPLICA IDENTITY USING INDEX/);
  });

  test('a child by inheritance leaves the publication alone', () => {
    const relations = [table, { ...table, oid: 2, sqlName: 'child', hasFullIdentity: true }];
    expect(obstructed(relations, { entries: [{ oid: 1 }, { oid: 2 }] })).toEqual(['child']);
  });

  test("a partition's listed parent leaves the publication, and no other table does", () => {
    const relations = [
      { ...table, kind: 'p' },
      { ...table, oid: 2, sqlName: 'rest', hasFullIdentity: true },
      { ...table, oid: 3, sqlName: 'other', table: 'other' },
    ];
    expect(obstructed(relations, { entries: [{ oid: 1 }, { oid: 3 }] })).toEqual(['items']);
    expect(obstructed(relations, { entries: [{ oid: 3 }] })).toEqual([]);
  });
});
