import { messageOf } from '../../errors.ts';
import type { Database } from './database.ts';
import { INSUFFICIENT_PRIVILEGE, sqlStateOf } from './pool.ts';
import { CLEAN_UP, ROWS_PER_CLEAN_UP } from './statements.ts';

const INTERVAL_MS = 5000;
const FEWEST_ROWS = 128;
const CANCELLED = '57014';

/**
 * Removes expired rows, a bounded number at a time. Writes set it off, since only they add rows. A timer
 * would keep a pooled connection open, and with it the process.
 */
export class CleanUp {
  readonly #database: Database;
  #dueAt = Number.NEGATIVE_INFINITY;
  #rows = ROWS_PER_CLEAN_UP;
  #hasWarned = false;

  constructor(database: Database) {
    this.#database = database;
  }

  /** Never rejects. */
  async runIfDue(): Promise<void> {
    if (performance.now() < this.#dueAt) return;
    this.#dueAt = performance.now() + INTERVAL_MS;
    const rows = this.#rows;
    try {
      const [row] = await this.#database.run(CLEAN_UP, rows);
      if (Number(row?.[0]) === rows) this.#dueAt = Number.NEGATIVE_INFINITY;
      this.#rows = Math.min(2 * rows, ROWS_PER_CLEAN_UP);
    } catch (error) {
      const state = sqlStateOf(error);
      // Fewer rows may fit within statement_timeout.
      if (state === CANCELLED && rows > FEWEST_ROWS) {
        this.#rows = Math.max(FEWEST_ROWS, Math.floor(rows / 4));
        this.#dueAt = Number.NEGATIVE_INFINITY;
        return;
      }
      // Any other failure also hits the calls that somebody awaits.
      if ((state !== CANCELLED && state !== INSUFFICIENT_PRIVILEGE) || this.#hasWarned) return;
      this.#hasWarned = true;
      const message = `Expired rows cannot be deleted from leasekit_records: ${messageOf(error)}`;
      process.emitWarning(message, { type: 'LeaseKitWarning', code: 'STORE_UNAVAILABLE' });
    }
  }
}
