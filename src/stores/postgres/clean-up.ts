import { messageOf } from '../../errors.ts';
import { type Database, sqlStateOf } from './database.ts';
import { CLEAN_UP, ROWS_PER_CLEAN_UP } from './statements.ts';

const INTERVAL_MS = 5000;
const INSUFFICIENT_PRIVILEGE = '42501';

/**
 * Removes expired rows, a bounded number at a time. Writes set it off, since only they add rows. A timer
 * would keep a pooled connection open, and with it the process.
 */
export class CleanUp {
  readonly #database: Database;
  #dueAt = Number.NEGATIVE_INFINITY;
  #hasWarned = false;

  constructor(database: Database) {
    this.#database = database;
  }

  /** Never rejects. */
  async runIfDue(): Promise<void> {
    if (performance.now() < this.#dueAt) return;
    this.#dueAt = performance.now() + INTERVAL_MS;
    try {
      const [row] = await this.#database.run(CLEAN_UP, ROWS_PER_CLEAN_UP);
      if (Number(row?.[0]) === ROWS_PER_CLEAN_UP) this.#dueAt = Number.NEGATIVE_INFINITY;
    } catch (error) {
      // Any other failure also hits the calls that somebody awaits.
      if (sqlStateOf(error) !== INSUFFICIENT_PRIVILEGE || this.#hasWarned) return;
      this.#hasWarned = true;
      const message = `Expired rows cannot be deleted from leasekit_records: ${messageOf(error)}`;
      process.emitWarning(message, { type: 'LeaseKitWarning', code: 'STORE_UNAVAILABLE' });
    }
  }
}
