// Starts a throwaway PostgreSQL and Redis and two shop servers, all on loopback. They end with this process.
import { readFileSync } from 'node:fs';
import { FENCE_TABLE_SQL } from 'leasekit/postgres';
import { startChild } from '../../test/support/child.ts';
import { freePort } from '../../test/support/ports.ts';
import { startPostgres } from '../../test/support/postgres-server.ts';
import { startRedis } from '../../test/support/redis-server.ts';

const [postgres, redis] = await Promise.all([startPostgres(), startRedis()]);
await postgres.query(readFileSync(new URL('schema.sql', import.meta.url), 'utf8'));
await postgres.query(FENCE_TABLE_SQL);

const urls = { A: `http://127.0.0.1:${await freePort()}`, B: `http://127.0.0.1:${await freePort()}` };
const shared = { DATABASE_URL: postgres.url, REDIS_URL: redis.url, SERVERS: JSON.stringify(urls) };

const lines = await Promise.all(
  Object.entries(urls).map(async ([name, url]) => {
    const server = startChild(new URL('server.js', import.meta.url), { env: { ...shared, SERVER: name } });
    await server.next((message) => message === 'listening', 60_000);
    void server.exited.then(() => console.log(`Server ${name} has ended.\n${server.output()}`));
    return `  Server ${name}  ${url}  (pid ${server.pid})`;
  }),
);

console.log(`The shop is open. Visit either server; Ctrl-C stops everything.

${lines.join('\n')}

Change a price behind its back:

  psql ${postgres.url} -c "UPDATE products SET cents = 999 WHERE id = 1"
`);
