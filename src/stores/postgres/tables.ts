import { messageOf, StoreError } from '../../errors.ts';
import { FENCE_TABLE_SQL } from '../../fences/postgres.ts';
import { checkPool, type PostgresPool } from './pool.ts';

const RECORDS_SQL = `CREATE TABLE IF NOT EXISTS leasekit_records (
  name text COLLATE "C" PRIMARY KEY,
  format smallint NOT NULL,
  stamp text NOT NULL,
  data text,
  guarded boolean NOT NULL,
  server_started_at timestamptz NOT NULL,
  written_at timestamptz NOT NULL,
  expires_at timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS leasekit_records_expiry ON leasekit_records (expires_at);
`;

/** The SQL that creates each table, by the table's name. */
const TABLES: Record<string, string> = { leasekit_records: RECORDS_SQL, leasekit_fences: FENCE_TABLE_SQL };

/** What `createTables` creates, for a migration. It is safe to run twice. */
export const TABLES_SQL: string = Object.values(TABLES).join('\n');

/** An advisory lock's key: "leasekit" in ASCII. */
const SET_UP_LOCK = 0x6c65_6173_656b_6974n;

/**
 * Creates leasekit's tables in the first schema of the search path, unless it has them. Several processes may
 * call this at once. Where the tables exist it blocks no writes and needs no right to create them.
 */
export async function createTables(pool: PostgresPool): Promise<void> {
  checkPool(pool);
  const steps = Object.entries(TABLES).map(
    ([name, sql]) =>
      `IF to_regclass('${name}') IS NULL THEN PERFORM pg_advisory_xact_lock(${SET_UP_LOCK}); ${sql} END IF;`,
  );
  try {
    await pool.query({ text: `DO $$ BEGIN ${steps.join(' ')} END $$` });
  } catch (cause) {
    throw new StoreError('STORE_UNAVAILABLE', `Could not create leasekit's tables: ${messageOf(cause)}`, {
      cause,
    });
  }
}
