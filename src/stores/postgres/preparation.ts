import { digest } from '../../common/digest.ts';
import { AS_ROWS, type PostgresPool, type Row } from './pool.ts';
import { shareOf } from './pool-share.ts';

/** A short-lived program never asks, and a question that failed is not asked at every turn. */
const STATEMENTS_PER_QUESTION = 16;
const OWN_PROCESS = { text: 'SELECT pg_backend_pid()::text', ...AS_ROWS };

type Listener = (client: { processID?: unknown }) => void;
/** A `Pool` from `pg` tells of each connection that it hands out. */
type TellingPool = PostgresPool & Record<'on' | 'off', (event: 'acquire', listener: Listener) => unknown>;

/**
 * Decides whether statements are prepared. Planning is most of a small batch's time, but a pooler may hand the
 * next statement to a session that lacks the plan.
 */
export class Preparation {
  readonly #pool: PostgresPool;
  readonly #names = new Map<string, string>();
  /** `undefined` until the server has been asked. */
  #prepares: boolean | undefined;
  #statements = 0;
  #isAsking = false;

  constructor(pool: PostgresPool, prepare: boolean | undefined) {
    this.#pool = pool;
    this.#prepares = prepare ?? ('on' in pool && 'off' in pool ? undefined : false);
  }

  /** `undefined` for an unprepared statement. A name follows from the text, so other releases never clash. */
  nameOf(text: string): string | undefined {
    if (!this.#prepares) return undefined;
    if (!this.#names.has(text)) this.#names.set(text, `leasekit_${digest(text)}`);
    return this.#names.get(text);
  }

  /** The question follows an answer, whose connection is then free for it. */
  noteAnswer(): void {
    if (this.#prepares !== undefined || this.#isAsking) return;
    if (++this.#statements % STATEMENTS_PER_QUESTION === 0) void this.#ask();
  }

  giveUp(): void {
    this.#prepares = false;
  }

  /** Whether the connection leads straight to the server. A pooler makes up the process id that it tells. */
  async #ask(): Promise<void> {
    const pool = this.#pool as TellingPool;
    const told = new Set<string>();
    const note: Listener = ({ processID }) => told.add(String(processID));
    this.#isAsking = true;
    pool.on('acquire', note);
    try {
      const { rows } = (await shareOf(pool).query(OWN_PROCESS)) as { rows: Row[] };
      this.#prepares = told.has(rows[0]?.[0] as string);
    } catch {
      // The calls that somebody awaits meet the same failure, and tell of it.
    } finally {
      pool.off('acquire', note);
      this.#isAsking = false;
    }
  }
}

const undecided = new WeakMap<PostgresPool, Preparation>();

/** The stores of a pool that leave it open share one question. */
export function preparationFor(pool: PostgresPool, prepare: boolean | undefined): Preparation {
  if (prepare !== undefined) return new Preparation(pool, prepare);
  if (!undecided.has(pool)) undecided.set(pool, new Preparation(pool, undefined));
  return undecided.get(pool) as Preparation;
}
