import DataLoader from 'dataloader';
import pg from 'pg';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { memoryStore } from '../../src/index.ts';
import { FENCE_TABLE_SQL } from '../../src/postgres.ts';
import { cacheOn } from '../cache/helpers.ts';
import { startPostgres } from '../support/postgres-server.ts';
import { importExample } from './examples.ts';

afterEach(() => vi.unstubAllGlobals());

function globalCache() {
  const cache = cacheOn(memoryStore());
  vi.stubGlobal('cache', cache);
  return cache;
}

test('Drizzle: rows are cached, a write shows at once, and a stale fence changes nothing', async () => {
  const server = await startPostgres();
  const pool = new pg.Pool(server.config).on('error', () => {});
  onTestFinished(() => pool.end().then(() => server.stop()));
  await pool.query(`${FENCE_TABLE_SQL}
    CREATE TABLE products (id integer PRIMARY KEY, price numeric NOT NULL, added timestamptz NOT NULL);
    INSERT INTO products VALUES (7, 5.00, 'epoch')`);
  const cache = globalCache();
  vi.stubGlobal('pool', pool);
  const { getProduct, setPrice } = await importExample('integrations.md', 'drizzle-orm');

  const row = { id: 7, price: '5.00', added: new Date(0) };
  expect([await getProduct(7), await getProduct(7), await getProduct(8)]).toEqual([row, row, undefined]);
  expect(cache.stats().sources).toMatchObject({ filled: 2, hit: 1 });
  await setPrice(7, '4.50', 20);
  expect((await getProduct(7)).price).toBe('4.50');
  await expect(setPrice(7, '1.00', 19)).rejects.toMatchObject({ code: 'STALE_FENCE', highestFence: 20 });
  expect((await getProduct(7)).price).toBe('4.50');
}, 60_000);

describe('DataLoader', () => {
  test('in front, it makes one query for the keys that are missing', async () => {
    globalCache();
    const findUsers = vi.fn(async (ids) => ids.filter((id) => id !== '9').map((id) => ({ id: Number(id) })));
    vi.stubGlobal('db', { findUsers });
    const { userLoader } = await importExample('integrations.md', 'function userLoader');
    await userLoader().load('2');
    expect(await userLoader().loadMany(['1', '2', '9', '3'])).toEqual([
      { id: 1 },
      { id: 2 },
      undefined,
      { id: 3 },
    ]);
    expect(findUsers.mock.calls).toEqual([[['2']], [['1', '9', '3']]]);
  });

  test.each([
    [true, 'old'],
    [false, 'new'],
  ])('behind, with cache: %s, it gets the %s row cached', async (remembers, cached) => {
    const cache = globalCache();
    const { wrong } = await importExample('integrations.md', 'function wrong');
    let row = 'old';
    const users = new DataLoader(async (ids) => ids.map(() => row), { cache: remembers });
    await users.load('1');
    row = 'new';
    await cache.invalidate('1');
    await wrong(users, '1');
    expect((await cache.inspect('1')).value).toBe(cached);
  });
});
