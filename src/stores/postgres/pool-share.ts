import { Deferred } from '../../common/deferred.ts';
import type { PostgresPool } from './database.ts';
import { BLOCKED } from './statements.ts';

const STALL_MS = 1000;

const LOCKED =
  'another session holds a lock on leasekit_records or its rows, as VACUUM FULL or an open transaction does.';

type Statement = Parameters<PostgresPool['query']>[0];

/**
 * Keeps statements to half of a pool. One that waits for a lock holds its connection long after its caller has
 * given up, and loaders need the same pool just then.
 */
class PoolShare implements PostgresPool {
  readonly #pool: PostgresPool;
  readonly #size: number;
  /** With the time at which each was sent. */
  readonly #running = new Map<object, number>();
  readonly #waiting: Deferred<void>[] = [];
  /** Runs while statements wait or are refused. */
  #watch: NodeJS.Timeout | undefined;
  #looks = 0;
  #isBlocked = false;

  constructor(pool: PostgresPool, size: number) {
    this.#pool = pool;
    this.#size = size;
  }

  async query(statement: Statement): Promise<unknown> {
    if (this.#isBlocked) throw new Error(LOCKED);
    const turn = new Deferred<void>();
    this.#waiting.push(turn);
    this.#admit();
    if (!this.#running.has(turn)) {
      this.#watch ??= setInterval(() => void this.#lookIntoStalls(), STALL_MS / 2).unref();
      await turn.promise;
    }
    try {
      return await this.#pool.query(statement);
    } finally {
      this.#running.delete(turn);
      this.#admit();
    }
  }

  #admit(): void {
    this.#isBlocked = false;
    for (const turn of this.#waiting.splice(0, this.#size - this.#running.size)) {
      this.#running.set(turn, performance.now());
      turn.resolve();
    }
  }

  async #lookIntoStalls(): Promise<void> {
    if (this.#waiting.length === 0 && !this.#isBlocked) {
      clearInterval(this.#watch);
      this.#watch = undefined;
      return;
    }
    const stalled = [...this.#running].filter(([, sentAt]) => performance.now() - sentAt >= STALL_MS);
    // A look may fall silent too, but more of them than the pool has room for cannot help.
    if (stalled.length === 0 || this.#looks >= this.#size) return;
    const isLocked = await this.#findsLock();
    if (isLocked === false) {
      // Their connections have fallen silent, and may never give their places back.
      for (const [turn] of stalled) this.#running.delete(turn);
      this.#admit();
    } else if (isLocked && stalled.filter(([turn]) => this.#running.has(turn)).length === this.#size) {
      this.#isBlocked = true;
      for (const turn of this.#waiting.splice(0)) turn.reject(new Error(LOCKED));
    }
  }

  /** `undefined` if the server could not be asked. */
  async #findsLock(): Promise<boolean | undefined> {
    this.#looks++;
    try {
      return ((await this.#pool.query({ text: BLOCKED })) as { rows: unknown[] }).rows.length > 0;
    } catch {
      return undefined;
    } finally {
      this.#looks--;
    }
  }
}

const shares = new WeakMap<PostgresPool, PostgresPool>();

/** One for all the stores on a pool. A single connection cannot be shared out. */
export function shareOf(pool: PostgresPool): PostgresPool {
  const max = (pool as { options?: { max?: number } }).options?.max ?? 1;
  const share = shares.get(pool) ?? (max > 1 ? new PoolShare(pool, Math.ceil(max / 2)) : pool);
  shares.set(pool, share);
  return share;
}
