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
  readonly #running = new Set<object>();
  readonly #waiting: Deferred<void>[] = [];
  /** Runs while the share is used up, and starts again at each answer. */
  #watch: NodeJS.Timeout | undefined;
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
    if (!this.#running.has(turn)) await turn.promise;
    try {
      return await this.#pool.query(statement);
    } finally {
      this.#running.delete(turn);
      this.#resume();
    }
  }

  #admit(): void {
    for (const turn of this.#waiting.splice(0, this.#size - this.#running.size)) {
      this.#running.add(turn);
      turn.resolve();
    }
    if (this.#waiting.length > 0)
      this.#watch ??= setInterval(() => void this.#lookIntoStall(), STALL_MS).unref();
  }

  #resume(): void {
    clearInterval(this.#watch);
    this.#watch = undefined;
    this.#isBlocked = false;
    this.#admit();
  }

  async #lookIntoStall(): Promise<void> {
    const watch = this.#watch;
    const isBlocked = await this.#pool.query({ text: BLOCKED }).then(
      (result) => (result as { rows: unknown[] }).rows.length > 0,
      () => undefined,
    );
    if (isBlocked === undefined || this.#watch !== watch) return;
    if (isBlocked) {
      this.#isBlocked = true;
      for (const turn of this.#waiting.splice(0)) turn.reject(new Error(LOCKED));
      return;
    }
    // Their connections have fallen silent, and may never give their places back.
    this.#running.clear();
    this.#resume();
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
