import { checkBoolean, checkOptionNames } from '../../common/checks.ts';
import {
  ABSENT,
  absent,
  type Draft,
  type Result,
  type ScanPage,
  type Seen,
  type Store,
  type Swap,
} from '../../store/contract.ts';
import { asError, contended, MAX_ATTEMPTS } from '../attempts.ts';
import { CleanUp } from './clean-up.ts';
import { Database } from './database.ts';
import { checkPool, type PostgresPool, type Row } from './pool.ts';
import { INHERITED_MARK, NAMES_PER_SCAN_PAGE, READ, SCAN, SWAP, Verdict } from './statements.ts';

export interface PostgresStoreOptions {
  /**
   * Whether reads and writes are prepared statements, which are several times faster in small batches. By
   * default they are, unless there is a pooler between the pool and the server.
   */
  prepare?: boolean | undefined;
}

/** A store on your own `pg` pool, in the table that `createTables` makes. The pool is never ended. */
export function postgresStore(pool: PostgresPool, options: PostgresStoreOptions = {}): Store {
  checkPool(pool);
  checkOptionNames(options, ['prepare']);
  if (options.prepare !== undefined) checkBoolean('prepare', options.prepare);
  return new PostgresStore(new Database(pool, options.prepare));
}

/** A swap that is still to be made for the name at `place` in a batch. */
interface Step extends Swap {
  readonly place: number;
  /** It only clears an expired row away, to be sure that the name is absent. */
  readonly confirms?: boolean;
}

class PostgresStore implements Store {
  readonly label = 'PostgreSQL';
  readonly clock = 'store';
  readonly maxBatch = 128;
  readonly maxDataBytes = 8 * 2 ** 20;
  readonly #database: Database;
  readonly #cleanUp: CleanUp;
  #expectsMisses = true;

  constructor(database: Database) {
    this.#database = database;
    this.#cleanUp = new CleanUp(database);
  }

  /** A statement that can create takes longer, so it goes first only while names are being missed. */
  async read(names: readonly string[], create?: Draft): Promise<Result[]> {
    if (!create) return this.#readFirst(names, undefined);
    const results = await (this.#expectsMisses
      ? this.swap(names.map((name) => ({ name, expected: ABSENT, draft: create })))
      : this.#readFirst(names, create));
    this.#expectsMisses = results.some((result) => (result as Seen).wrote);
    return results;
  }

  async swap(swaps: readonly Swap[]): Promise<Result[]> {
    const results = new Array<Result>(swaps.length);
    const steps = swaps.map(({ name, expected, draft }, place) => ({ name, expected, draft, place }));
    return this.#finish(await this.#take(steps, results), results);
  }

  async scan(prefix: string, cursor: string | undefined): Promise<ScanPage> {
    const rows = await this.#database.run(SCAN, cursor ?? prefix);
    const within = rows.filter(([name]) => name?.startsWith(prefix));
    // The last name of a full page starts the next.
    const next = within.length === NAMES_PER_SCAN_PAGE ? within.pop()?.[0] : undefined;
    return {
      names: within.filter((row) => row[1]).map((row) => row[0] as string),
      cursor: next ?? undefined,
    };
  }

  async #readFirst(names: readonly string[], create: Draft | undefined): Promise<Result[]> {
    const steps: Step[] = [];
    const results = (await this.#database.run(READ, names, true)).map((row, place): Result => {
      const seen = seenIn(row);
      if (row[0] === Verdict.lapsed || (create && seen.data === undefined)) {
        steps.push({
          name: names[place] as string,
          expected: ABSENT,
          draft: create,
          place,
          confirms: !create,
        });
      }
      return seen;
    });
    return steps.length === 0 ? results : this.#finish(steps, results);
  }

  /** A failure here concerns only the names that are still open. */
  async #finish(steps: readonly Step[], results: Result[]): Promise<Result[]> {
    let open = steps;
    try {
      for (let round = 0; open.length > 0; round++) {
        if (round === MAX_ATTEMPTS) throw contended();
        open = await this.#take(open, results);
      }
    } catch (failure) {
      for (const { place } of open) results[place] = asError(failure);
    }
    return results;
  }

  /** Runs the steps in one statement, notes their results and gives the steps that must follow. */
  async #take(steps: readonly Step[], results: Result[]): Promise<Step[]> {
    const entries = steps.map(({ name, expected, draft }, place) => [
      name,
      { place, expected, data: draft?.data, ttlMs: draft?.ttlMs ?? 0, guarded: draft?.guarded ?? false },
    ]);
    const rows = await this.#database.run(SWAP, Object.fromEntries(entries), true);
    if (rows.some((row) => row[0] === Verdict.wrote)) void this.#cleanUp.runIfDue();
    return steps.flatMap((step, index) => {
      const row = rows[index] as Row;
      if (row[0] === Verdict.lost) return step;
      if (row[0] === Verdict.lapsed) return { ...step, expected: ABSENT, draft: undefined, confirms: true };
      results[step.place] = row[0] === Verdict.wrote ? written(row, step) : seenIn(row);
      return [];
    });
  }
}

function seenIn(row: Row): Seen {
  const stamp = row[1];
  const now = Number(row[3]) / 1000;
  if (typeof stamp !== 'string') return absent(now);
  const writtenAt = Number(row[2]) / 1000;
  return {
    data: row[4] ?? '',
    stamp,
    writtenAt,
    now,
    inherited: stamp.includes(INHERITED_MARK),
    wrote: false,
  };
}

function written(row: Row, { draft, confirms }: Step): Seen {
  const seen = seenIn(row);
  return draft ? { ...seen, data: draft.data, wrote: true } : absent(seen.now, !confirms);
}
