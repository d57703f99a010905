import { Deferred } from '../../common/deferred.ts';
import { messageOf } from '../../errors.ts';
import { INSUFFICIENT_PRIVILEGE, type PostgresPool, sqlStateOf } from './pool.ts';
import { heldUp } from './statements.ts';

const STALL_MS = 1000;

const HELD_UP =
  'earlier statements are still waiting on the server. Usually another session holds a lock on leasekit_records or its rows, as VACUUM FULL or an open transaction does, or a synchronous standby is away.';

/** The SQLSTATE of a statement that the server has ended. Class 08 and Node's codes tell only of the connection. */
const ENDED = /^(?!08|E)\w{5}$/;

/** Without a deadline, looks on connections that have fallen silent would take the pool's other half. */
const LOOK = { text: heldUp(STALL_MS), query_timeout: 2 * STALL_MS };

type Statement = Parameters<PostgresPool['query']>[0];

/**
 * Keeps statements to half of a pool. One that the server holds up keeps its connection long after its caller has
 * given up, and loaders need the same pool just then.
 */
class PoolShare implements PostgresPool {
  readonly #pool: PostgresPool;
  readonly #size: number;
  /** With the time at which each was sent. */
  readonly #running = new Map<object, number>();
  /** Running, for all we know: a server that waits does not notice that the connection has closed. */
  readonly #abandoned = new WeakSet<object>();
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
    if (this.#isBlocked) throw new Error(HELD_UP);
    const turn = new Deferred<void>();
    this.#waiting.push(turn);
    this.#admit();
    if (!this.#running.has(turn)) {
      this.#startWatch();
      await turn.promise;
    }
    try {
      return await this.#pool.query(statement);
    } catch (error) {
      const wasCutOff = this.#hasStalled(turn) && !ENDED.test(sqlStateOf(error) ?? '');
      if (wasCutOff || messageOf(error) === 'Query read timeout') this.#abandoned.add(turn);
      throw error;
    } finally {
      if (!this.#abandoned.has(turn)) this.#free([turn]);
    }
  }

  #free(turns: object[]): void {
    for (const turn of turns) this.#running.delete(turn);
    this.#admit();
  }

  #admit(): void {
    this.#isBlocked = false;
    for (const turn of this.#waiting.splice(0, this.#size - this.#running.size)) {
      this.#running.set(turn, performance.now());
      turn.resolve();
    }
  }

  #hasStalled(turn: object): boolean {
    return performance.now() - (this.#running.get(turn) ?? Number.POSITIVE_INFINITY) >= STALL_MS;
  }

  #startWatch(): void {
    if (this.#watch) return;
    this.#watch = setInterval(() => void this.#lookIntoStalls(), STALL_MS / 2).unref();
    void this.#lookIntoStalls();
  }

  async #lookIntoStalls(): Promise<void> {
    if (this.#waiting.length === 0 && !this.#isBlocked) {
      clearInterval(this.#watch);
      this.#watch = undefined;
      return;
    }
    const stalled = [...this.#running.keys()].filter((turn) => this.#hasStalled(turn));
    // A look may fall silent too, but more of them than the pool has room for cannot help.
    if (stalled.length === 0 || this.#looks >= this.#size) return;
    const { count, error } = await this.#countHeldUp();
    const left = stalled.filter((turn) => this.#running.has(turn));
    // The server does not have the rest. Their connections are gone or silent, and may never give a place back.
    if (count !== undefined) this.#free(left.slice(count));
    // A role that may not look would never get these places back.
    else if (sqlStateOf(error) === INSUFFICIENT_PRIVILEGE)
      this.#free(left.filter((turn) => this.#abandoned.has(turn)));
    const isFull = left.filter((turn) => this.#running.has(turn)).length === this.#size;
    this.#isBlocked = isFull && count !== undefined;
    if (isFull) for (const turn of this.#waiting.splice(0)) turn.reject(error ?? new Error(HELD_UP));
  }

  async #countHeldUp(): Promise<{ count?: number; error?: unknown }> {
    this.#looks++;
    try {
      return { count: ((await this.#pool.query(LOOK)) as { rows: unknown[] }).rows.length };
    } catch (error) {
      return { error };
    } finally {
      this.#looks--;
    }
  }
}

const shares = new WeakMap<PostgresPool, PostgresPool>();

/** One for all the stores on a pool. A lone client has no other connection to look from. */
export function shareOf(pool: PostgresPool): PostgresPool {
  const max = (pool as { options?: { max?: number } }).options?.max;
  const share = shares.get(pool) ?? (max ? new PoolShare(pool, Math.ceil(max / 2)) : pool);
  shares.set(pool, share);
  return share;
}
