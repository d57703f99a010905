// The pages, and the routes that let one of them watch both servers. A real shop has no /demo.
import { fileURLToPath } from 'node:url';
import staticFiles from '@fastify/static';

const PRODUCT = 1;
const HERD = 200;

export function productPage({ name, cents }) {
  const title = name.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
  return `<!doctype html><html lang="en"><meta charset="utf-8"><title>${title}</title>
    <link rel="stylesheet" href="/style.css"><link rel="icon" href="data:,">
    <main><h1>${title}</h1><p class="price">$${(cents / 100).toFixed(2)}</p></main></html>`;
}

/** Asks one server for the product, as a customer would. */
async function visit(url, timeoutMs) {
  try {
    const response = await fetch(`${url}/products/${PRODUCT}`, { signal: AbortSignal.timeout(timeoutMs) });
    if (response.ok)
      return { ...(await response.json()), cacheControl: response.headers.get('Cache-Control') };
    return { source: `HTTP ${response.status}` };
  } catch {
    return { source: 'down' };
  }
}

export async function dashboard(app, { servers, pool, feed, forget }) {
  await app.register(staticFiles, { root: fileURLToPath(new URL('public', import.meta.url)) });
  const urls = Object.values(servers);
  const one = async (sql, values) => (await pool.query(sql, values)).rows[0];
  const queries = async () =>
    (await one('SELECT CASE WHEN is_called THEN last_value::int ELSE 0 END AS n FROM product_queries')).n;

  app.get('/demo/view', async () => {
    const views = await Promise.all(urls.map((url) => visit(url, 2000)));
    return {
      servers: Object.fromEntries(Object.keys(servers).map((name, index) => [name, views[index]])),
      queries: await queries(),
      takings: await one('SELECT * FROM takings'),
    };
  });

  // A JSON body is required, which another site's page cannot send here.
  const schema = { body: { type: 'object' } };

  // What a migration or an admin tool does: the cache is not told.
  app.post('/demo/sql', { schema }, () =>
    one('UPDATE products SET cents = greatest(cents - 300, 100) WHERE id = $1 RETURNING cents', [PRODUCT]),
  );

  app.post('/demo/herd', { schema }, async () => {
    // An earlier change that the feed invalidated in mid-herd would cost a second query.
    await feed.caughtUp();
    const before = await queries();
    await forget(PRODUCT);
    const views = await Promise.all(
      Array.from({ length: HERD }, (_, n) => visit(urls[n % urls.length], 10_000)),
    );
    const sources = {};
    for (const { source } of views) sources[source] = (sources[source] ?? 0) + 1;
    return { requests: HERD, queries: (await queries()) - before, sources };
  });
}
