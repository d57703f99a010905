import { messageOf } from '../../errors.ts';
import { AS_ROWS, type PostgresPool, type Row, sqlStateOf } from './pool.ts';
import { shareOf } from './pool-share.ts';
import { type Preparation, preparationFor } from './preparation.ts';
import { heedingPolicies, ON_STANDBY, ROWS_HIDDEN, TABLE_SHADOWED } from './statements.ts';

const UNDEFINED_TABLE = '42P01';
const READ_ONLY = '25006';
const SERIALIZATION_FAILURE = '40001';
/** The session lacks a prepared statement, has it already, or made it before a column changed. */
const BAD_PLAN = ['26000', '42P05', '0A000'];

/** Runs statements that are each a transaction of their own, and need nothing of the connection's past. */
export class Database {
  readonly #share: PostgresPool;
  readonly #preparation: Preparation;
  #isStrict = false;
  #hasRowSecurity = false;

  constructor(pool: PostgresPool, prepare: boolean | undefined) {
    this.#share = shareOf(pool);
    this.#preparation = preparationFor(pool, prepare);
  }

  /** `sql` uses `$1` once, and gets `argument` there as JSON text. Only a `reusable` plan may be kept. */
  async run(sql: string, argument: unknown, reusable = false): Promise<Row[]> {
    const json = JSON.stringify(argument);
    const wasStrict = this.#isStrict;
    const hadRowSecurity = this.#hasRowSecurity;
    const text = hadRowSecurity ? heedingPolicies(sql) : sql;
    const name = reusable && !wasStrict ? this.#preparation.nameOf(text) : undefined;
    const statement = wasStrict ? { text: underReadCommitted(text, json) } : { text, values: [json] };
    try {
      const results = await this.#share.query({ ...statement, ...(name && { name }), ...AS_ROWS });
      if (reusable) this.#preparation.noteAnswer();
      return ((Array.isArray(results) ? results.at(-1) : results) as { rows: Row[] }).rows;
    } catch (cause) {
      // The default isolation is stricter than ours, there are policies to consult, or a kept plan is of
      // no use. The statement was rolled back, so it may run again.
      const state = sqlStateOf(cause) ?? '';
      if (state === SERIALIZATION_FAILURE && !wasStrict) this.#isStrict = true;
      else if (messageOf(cause).includes(ROWS_HIDDEN) && !hadRowSecurity) this.#hasRowSecurity = true;
      else if (name && (BAD_PLAN.includes(state) || messageOf(cause).includes(TABLE_SHADOWED)))
        this.#preparation.giveUp();
      else throw explained(cause);
      return this.run(sql, argument, reusable);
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
