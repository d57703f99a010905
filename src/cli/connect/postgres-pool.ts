import type { Pool, PoolClient } from 'pg';
import { heldUp } from '../../stores/postgres/statements.ts';
import type { Target } from './target.ts';

/**
 * A pool that drops connections which have fallen silent, since each would keep its place for good.
 * `query_timeout` would also drop those that the server holds up, and their statements would pile up there.
 */
export function recoveringPool(pg: typeof import('pg'), { address, timeoutMs }: Target): Pool {
  const config = {
    connectionString: address.url,
    port: address.servers[0].port,
    // Longer, so that the first connection's failure is told in the command's own words.
    connectionTimeoutMillis: 2 * timeoutMs,
  };
  const pool = new pg.Pool({ ...config, max: 4 }).on('error', () => {});
  const lookout = new pg.Pool({ ...config, maxUses: 1, query_timeout: timeoutMs }).on('error', () => {});
  const watches = new Map<PoolClient, NodeJS.Timeout>();

  pool.on('acquire', (client) => {
    const watch = setTimeout(async () => {
      const held = await lookout.query(heldUp(timeoutMs)).catch(() => undefined);
      if (watches.get(client) !== watch) return;
      if (held?.rows.length) watch.refresh();
      else void client.end();
    }, timeoutMs).unref();
    watches.set(client, watch);
  });
  pool.on('release', (_error, client) => {
    clearTimeout(watches.get(client));
    watches.delete(client);
  });
  return pool;
}
