import { LRUCache } from 'lru-cache';
import type { Runtime } from '../../common/runtime.ts';
import { randomToken } from '../../common/token.ts';
import { ABSENT, absent, type Draft, type Result, type Seen, type Swap } from '../../store/contract.ts';
import { asError, contended, MAX_ATTEMPTS } from '../attempts.ts';
import { dated, matches, see } from '../client-clock.ts';
import type { Connection } from './connection.ts';
import { decodeItem, encodeItem, expiryOf, needsServerTime } from './item.ts';

const REMEMBERED_WRITES = 4096;

/** A swap on its way. `cas` is the id to write against, or `undefined` for "no item". */
interface Attempt {
  readonly swap: Swap;
  cas: string | undefined;
  mustLook: boolean;
  result: Result | undefined;
}

/** Reads and swaps on one connection to one server. Names here are Memcached keys. */
export class Server {
  readonly #connection: Connection;
  readonly #runtime: Runtime;
  /** The cas ids of our latest writes, by stamp. They save a fill its look at the lease. */
  readonly #written = new LRUCache<string, { key: string; cas: string }>({ max: REMEMBERED_WRITES });

  constructor(connection: Connection, runtime: Runtime) {
    this.#connection = connection;
    this.#runtime = runtime;
  }

  async read(keys: readonly string[], create: Draft | undefined): Promise<Result[]> {
    const items = await this.#connection.get(keys);
    const now = this.#runtime.wall();
    const creations = new Map<number, Attempt>();
    const results = items.map((item, index): Result => {
      const seen = item === undefined ? absent(now) : see(decodeItem(item), now, false);
      if (create && seen.data === undefined) {
        const swap = { name: keys[index] as string, expected: ABSENT, draft: create };
        creations.set(index, { swap, cas: undefined, mustLook: item !== undefined, result: undefined });
      }
      return seen;
    });
    if (creations.size > 0) await this.#carryOut([...creations.values()]);
    for (const [index, { result }] of creations) results[index] = result ?? contended();
    return results;
  }

  async swap(swaps: readonly Swap[]): Promise<Result[]> {
    const attempts = swaps.map((swap): Attempt => {
      const own = this.#written.get(swap.expected);
      const cas = own?.key === swap.name ? own.cas : undefined;
      const adds = swap.expected === ABSENT && swap.draft !== undefined;
      return { swap, cas, mustLook: cas === undefined && !adds, result: undefined };
    });
    await this.#carryOut(attempts);
    return attempts.map(({ result }) => result ?? contended());
  }

  async #carryOut(attempts: readonly Attempt[]): Promise<void> {
    const isLong = attempts.some(({ swap }) => swap.draft && needsServerTime(swap.draft.ttlMs));
    const serverSeconds = isLong ? await this.#connection.seconds() : Number.NaN;
    let open = attempts;
    for (let round = 0; round < MAX_ATTEMPTS && open.length > 0; round++) {
      const unsure = open.filter((attempt) => attempt.mustLook);
      if (unsure.length > 0) await this.#look(unsure);
      const ready = open.filter((attempt) => !attempt.result && !attempt.mustLook);
      await Promise.all(
        ready.map(async (attempt) => {
          attempt.result = await this.#write(attempt, serverSeconds).catch(asError);
          attempt.mustLook = true;
        }),
      );
      open = open.filter((attempt) => !attempt.result);
    }
  }

  /** The client hides the cas id of an item it reads. The id is asked for first: if it is older, the write fails. */
  async #look(attempts: readonly Attempt[]): Promise<void> {
    const keys = attempts.map(({ swap }) => swap.name);
    const [ids, items] = await Promise.all([
      Promise.all(keys.map((key) => this.#connection.casOf(key))),
      this.#connection.get(keys),
    ]);
    const now = this.#runtime.wall();
    for (const [index, attempt] of attempts.entries()) {
      const item = items[index];
      const record = item === undefined ? undefined : decodeItem(item);
      if (!matches(attempt.swap.expected, record, now)) attempt.result = see(record, now, false);
      attempt.cas = record && ids[index];
      // An item that appeared between the two commands has no id yet.
      attempt.mustLook = record !== undefined && attempt.cas === undefined;
    }
  }

  /** `undefined` if the item has changed. */
  async #write({ swap, cas }: Attempt, serverSeconds: number): Promise<Seen | undefined> {
    const { name: key, draft } = swap;
    if (!draft) {
      const isGone = cas === undefined || (await this.#connection.delete(key, cas));
      return isGone ? absent(this.#runtime.wall(), true) : undefined;
    }
    const record = dated(draft, randomToken(), Math.floor(this.#runtime.wall()));
    const newCas = await this.#connection.put(
      key,
      cas,
      encodeItem(record),
      expiryOf(draft.ttlMs, serverSeconds),
    );
    if (newCas === undefined) return undefined;
    this.#written.set(record.stamp, { key, cas: newCas });
    return see(record, this.#runtime.wall(), true);
  }
}
