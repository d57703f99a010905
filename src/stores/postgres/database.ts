import { describe } from '../../common/checks.ts';
import { ArgumentError, messageOf } from '../../errors.ts';
import { heedingPolicies, ON_STANDBY, ROWS_HIDDEN } from './statements.ts';

/** What the store uses of a `Pool` from `pg`. */
export interface PostgresPool {
  query(config: { text: string; values?: unknown[] }): Promise<unknown>;
}

export type Row = readonly (string | null)[];

export const INSUFFICIENT_PRIVILEGE = '42501';
const UNDEFINED_TABLE = '42P01';
const READ_ONLY = '25006';
const SERIALIZATION_FAILURE = '40001';

/** Every column arrives as text, whatever parsers the application has installed. */
export const AS_TEXT: object = { getTypeParser: () => String };

export function checkPool(pool: PostgresPool): void {
  if (typeof pool?.query === 'function') return;
  const got = typeof pool === 'string' ? 'a string. Pass new Pool({ connectionString })' : describe(pool);
  throw new ArgumentError(`The pool must be a Pool from the pg package; got ${got}.`);
}

export function sqlStateOf(error: unknown): string | undefined {
  return (error as { code?: string } | undefined)?.code;
}

/** Runs statements that are each a transaction of their own, and leave nothing on the connection. */
export class Database {
  readonly #pool: PostgresPool;
  #isStrict = false;
  #hasRowSecurity = false;

  constructor(pool: PostgresPool) {
    this.#pool = pool;
  }

  /** `sql` uses `$1` once, and gets `argument` there as JSON text. */
  async run(sql: string, argument: unknown): Promise<Row[]> {
    const json = JSON.stringify(argument);
    const wasStrict = this.#isStrict;
    const hadRowSecurity = this.#hasRowSecurity;
    const text = hadRowSecurity ? heedingPolicies(sql) : sql;
    const statement = wasStrict ? { text: underReadCommitted(text, json) } : { text, values: [json] };
    const config = { ...statement, rowMode: 'array', types: AS_TEXT };
    try {
      const results = await this.#pool.query(config);
      return ((Array.isArray(results) ? results.at(-1) : results) as { rows: Row[] }).rows;
    } catch (cause) {
      // The default isolation is stricter than ours, or there are policies to consult. The statement was
      // rolled back, so it may run again.
      if (sqlStateOf(cause) === SERIALIZATION_FAILURE && !wasStrict) this.#isStrict = true;
      else if (messageOf(cause).includes(ROWS_HIDDEN) && !hadRowSecurity) this.#hasRowSecurity = true;
      else throw explained(cause);
      return this.run(sql, argument);
    }
  }
}

function explained(cause: unknown): unknown {
  if (sqlStateOf(cause) === UNDEFINED_TABLE) {
    const advice =
      'If no schema has it, call createTables(pool) from leasekit/postgres, or put TABLES_SQL in a migration. Else fix the path: all connections must share one table.';
    return new Error(`the table leasekit_records is not on this connection's search_path. ${advice}`, {
      cause,
    });
  }
  if (sqlStateOf(cause) === READ_ONLY || messageOf(cause).includes(ON_STANDBY)) {
    return new Error('the server is a standby, or read-only. Connect the pool to the primary.', { cause });
  }
  if (messageOf(cause).includes(ROWS_HIDDEN)) {
    const advice = 'Give the role a policy with USING (true), or disable row-level security on that table.';
    return new Error(`row-level security hides leasekit_records from this role. ${advice}`, { cause });
  }
  return cause;
}

/**
 * Two statements in one message, so that no row stays locked while a client is paused. Such a message takes
 * no parameters; Base64 has no character that could end the literal.
 */
function underReadCommitted(sql: string, json: string): string {
  const literal = `convert_from(decode('${Buffer.from(json).toString('base64')}', 'base64'), 'UTF8')`;
  return `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; ${sql.replace('$1', literal)}`;
}
