// One shop server. Everything that an application would do with leasekit is in this file.
import { setTimeout as sleep } from 'node:timers/promises';
import Fastify from 'fastify';
import { Redis } from 'ioredis';
import { LeaseCache, Locks } from 'leasekit';
import { checkFence, followChanges } from 'leasekit/postgres';
import pg from 'pg';
import { dashboard, productPage } from './dashboard.js';

const { SERVER: server, DATABASE_URL: database, REDIS_URL: redisUrl } = process.env;
const servers = JSON.parse(process.env.SERVERS);
const app = Fastify({ logger: { level: 'warn' } });
const warn = (error) => app.log.warn(error);

const pool = new pg.Pool({ connectionString: database }).on('error', warn);
// A client that the server ends while it is checked out raises its error on itself, not on the pool.
pool.on('connect', (client) => client.on('error', warn));
const connection = new Redis(redisUrl).on('error', warn);
const cache = new LeaseCache({ connection, prefix: 'shop', ttlMs: 300_000, memory: true });
const locks = new Locks({ connection, prefix: 'shop-jobs', leaseMs: 3000 });
const keyOf = (id) => `product:${id}`;

// Changes that never pass through this code reach the cache from the database's log.
const feed = await followChanges({
  database,
  name: 'shop',
  tables: { products: { cache, keys: (row) => [keyOf(row.id)] } },
});

/** Slow on purpose, so that a herd has time to gather. */
async function loadProduct(id) {
  const { rows } = await pool.query(
    `SELECT id, name, cents FROM (SELECT nextval('product_queries'), pg_sleep(0.1)) AS counted
     LEFT JOIN products ON id = $1`,
    [id],
  );
  return rows[0].id === null ? undefined : rows[0];
}

const integer = (name) => ({
  type: 'object',
  required: [name],
  properties: { [name]: { type: 'integer', minimum: 1, maximum: 1_000_000 } },
});
const params = integer('id');

app.get('/products/:id', { schema: { params } }, async (request, reply) => {
  const { id } = request.params;
  const { value: product, source, ttlMs } = await cache.read(keyOf(id), () => loadProduct(id));
  if (!product) return reply.callNotFound();
  // The time left, so that a browser's copy never outlasts ours. It is 0 for a value that must not be kept.
  reply.header('Cache-Control', `max-age=${Math.floor(ttlMs / 1000)}`).header('Vary', 'Accept');
  if (request.headers.accept?.includes('text/html'))
    return reply.type('text/html').send(productPage(product));
  return { ...product, source };
});

app.put('/products/:id/price', { schema: { params, body: integer('cents') } }, async (request, reply) => {
  const { id } = request.params;
  // From the commit on, no server gives the old price, even if this process dies right after it.
  const { rows } = await cache.write(keyOf(id), () =>
    pool.query('UPDATE products SET cents = $2 WHERE id = $1 RETURNING *', [id, request.body.cents]),
  );
  return rows[0] ?? reply.callNotFound();
});

// Money is charged from the database, never from a cache.
app.post('/checkout', { schema: { body: integer('id') } }, async (request, reply) => {
  const { rows } = await pool.query(
    'INSERT INTO orders (product_id, cents) SELECT id, cents FROM products WHERE id = $1 RETURNING id, cents',
    [request.body.id],
  );
  return rows[0] ?? reply.callNotFound();
});

/** A leader that was paused past its lease still believes that it leads. The fence refuses its write. */
async function countTakings(fence) {
  const tx = await pool.connect();
  try {
    await tx.query("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '3s'");
    await checkFence(tx, 'takings', fence);
    await tx.query(
      `UPDATE takings SET (orders, cents) = (SELECT count(*), coalesce(sum(cents), 0) FROM orders),
         server = $1, fence = $2`,
      [server, fence],
    );
    await tx.query('COMMIT');
    tx.release();
  } catch (error) {
    tx.release(error);
    throw error;
  }
}

const shutdown = new AbortController();
const leading = locks.lead(
  'takings',
  async ({ fence, signal }) => {
    while (!signal.aborted) {
      await countTakings(fence).catch(warn);
      await sleep(500);
    }
  },
  { signal: shutdown.signal },
);

process.once('SIGTERM', async () => {
  shutdown.abort();
  // A connection whose request was under way would otherwise be kept alive for over a minute.
  setInterval(() => app.server.closeIdleConnections(), 100).unref();
  await Promise.all([app.close(), leading, feed.stop()]);
  await Promise.all([cache.close(), locks.close(), pool.end()]);
  connection.disconnect();
});

await app.register(dashboard, { servers, pool, feed, forget: (id) => cache.invalidate(keyOf(id)) });
await app.listen({ host: '127.0.0.1', port: Number(new URL(servers[server]).port) });
process.send?.('listening');
