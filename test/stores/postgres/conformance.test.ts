import pg from 'pg';
import { afterAll, afterEach, beforeAll, describe, test, vi } from 'vitest';
import { createTables, postgresStore } from '../../../src/postgres.ts';
import { storeChecks } from '../../../src/testing.ts';
import { startPgBouncer } from '../../support/pgbouncer-server.ts';
import { type PostgresServer, startPostgres } from '../../support/postgres-server.ts';

let server: PostgresServer;
let bouncer: PostgresServer;
const pools: pg.Pool[] = [];

function connect(config: pg.PoolConfig) {
  const pool = new pg.Pool({ ...config, max: 4 }).on('error', () => {});
  pools.push(pool);
  return pool;
}

beforeAll(async () => {
  server = await startPostgres();
  bouncer = await startPgBouncer(server);
  await createTables(connect(bouncer.config));
});
afterEach(() => Promise.all(pools.splice(0).map((pool) => pool.end())));
afterAll(async () => {
  await bouncer?.stop();
  await server?.stop();
});

async function plantForeign(name: string) {
  await server.query('DELETE FROM leasekit_records WHERE name = $1', [name]);
  const row =
    "$1, 99, gen_random_uuid(), 'from the future', true, pg_postmaster_start_time(), now(), 'infinity'";
  await server.query(`INSERT INTO leasekit_records VALUES (${row})`, [name]);
}

async function withClockAhead(ms: number, work: () => Promise<void>) {
  const { now } = Date;
  const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() + ms);
  await work().finally(() => clock.mockRestore());
}

const serializable = '-c default_transaction_isolation=serializable';

describe.each([
  ['behind PgBouncer in transaction mode', () => bouncer.config, {}],
  ['where transactions are serializable by default', () => ({ ...server.config, options: serializable }), {}],
  [
    'with prepared statements',
    () => server.config,
    { plantForeign, withClockAhead, restart: () => server.restart() },
    { prepare: true },
  ],
])('the PostgreSQL store %s', (_name, config, faults, options) => {
  const checks = storeChecks({
    open: () => postgresStore(connect(config()), options),
    scan: true,
    ...faults,
  });
  for (const { name, run } of checks) test(name, run);
});
