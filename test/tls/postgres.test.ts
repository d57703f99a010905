import pg from 'pg';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { LeaseCache } from '../../src/index.ts';
import { createTables, dropChangeFeed, followChanges, postgresStore } from '../../src/postgres.ts';
import { createAuthority } from '../support/certificates.ts';
import { type PostgresServer, startPostgres } from '../support/postgres-server.ts';

const authority = createAuthority();
const { files, pem } = authority.issue({ subject: 'app' });
const password = 'qzx7319';
let server: PostgresServer;
let pool: pg.Pool;
let feeds = 0;

const config = (rest = {}) => ({ ...server.config, user: 'app', password, ssl: { ...pem }, ...rest });
const url = (query: string) => `${server.url.replace('postgres@', `app:${password}@`)}?${query}`;

beforeAll(async () => {
  server = await startPostgres({ tls: authority.issue() });
  await server.query(`
    CREATE ROLE app LOGIN SUPERUSER PASSWORD '${password}';
    CREATE TABLE items (id int PRIMARY KEY, price int, body text);
    INSERT INTO items VALUES (1, 0)`);
  pool = new pg.Pool(config()).on('error', () => {});
  await createTables(pool);
});
afterAll(async () => {
  await pool?.end();
  await server?.stop();
});

async function follow(database) {
  const name = `feed${++feeds}`;
  const store = postgresStore(pool);
  const cache = new LeaseCache({ store, prefix: name, ttlMs: 600_000, storeTimeoutMs: 10_000, onError() {} });
  onTestFinished(() => cache.close());
  const tables = { items: { cache, keys: (row) => [`item:${row.id}`] } };
  const feed = await followChanges({ database, name, tables, onError() {} });
  onTestFinished(() => feed.stop());
  return { name, cache, feed };
}

test.each([
  [
    'a URL',
    () => url(`sslmode=verify-full&sslrootcert=${files.ca}&sslcert=${files.cert}&sslkey=${files.key}`),
  ],
  ["a pool's options, which hide the key and the password", () => pool.options],
  ['a password function', () => config({ password: async () => password })],
])('the store and the feed use TLS and a client certificate, and reconnect: %s', async (_how, database) => {
  const { name, cache, feed } = await follow(database());
  async function expectChangeSeen(price: number) {
    await cache.get('item:1', () => price - 1);
    expect(await cache.read('item:1', () => price)).toMatchObject({ source: 'hit' });
    await server.query('UPDATE items SET price = $1', [price]);
    await expect.poll(() => cache.get('item:1', () => price)).toBe(price);
  }
  await expectChangeSeen(1);
  await server.query(
    `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'leasekit-feed:${name}'`,
  );
  await expectChangeSeen(2);
  await feed.stop();
  await dropChangeFeed({ database: database(), name });
});

test.each([
  ['no TLS', () => config({ ssl: false }), /no encryption/],
  ['an untrusted certificate', () => url('sslmode=verify-full'), /self.signed/],
  ['another host name', () => config({ host: 'localhost' }), /does not match/],
  ['no client certificate', () => config({ ssl: { ca: pem.ca } }), /client certificate/],
  ['a key that is no key', () => config({ ssl: { ...pem, key: 'none' } }), /DECODER|PEM/],
  ['a missing certificate file', () => url(`sslrootcert=${files.ca}.none`), /sslrootcert.*ENOENT/],
  [
    'a password function that fails',
    () => config({ password: () => Promise.reject(new Error('no token')) }),
    /no token/,
  ],
])('a feed does not start with %s', async (_fault, database, message) => {
  const error = await follow(database()).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain(password);
});
