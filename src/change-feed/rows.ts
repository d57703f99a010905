// Runs the user's `keys` and `tags` on rows, and notices when their answer cannot be trusted.
import { isPromise } from 'node:util/types';
import { MAX_TAG_LENGTH } from '../cache/call-options.ts';
import { describe, MAX_KEY_LENGTH } from '../common/checks.ts';
import { FeedError, messageOf } from '../errors.ts';
import type { RowMapper, Target } from './options.ts';

export type Row = Readonly<Record<string, unknown>>;

const MAX_LENGTHS = { keys: MAX_KEY_LENGTH, tags: MAX_TAG_LENGTH };

/** What came of calling a mapper. `lacking` is set if it read a column that the row does not have. */
export interface Attempt {
  readonly result?: unknown;
  readonly thrown?: { readonly error: unknown };
  readonly lacking?: string;
}

/** Calls `mapper` on `row`, which holds some of the table's `columns`. */
export function attempt(mapper: RowMapper, row: Row, columns: readonly string[]): Attempt {
  let lacking: string | undefined;
  const watched = new Proxy(row, {
    get(_row, name) {
      if (typeof name === 'symbol') return undefined;
      // JSON.stringify asks every object for toJSON.
      if (!Object.hasOwn(row, name) && name !== 'toJSON') lacking ??= name;
      return row[name];
    },
    ownKeys() {
      lacking ??= columns.find((name) => !Object.hasOwn(row, name));
      return Reflect.ownKeys(row);
    },
  });
  try {
    const result: unknown = mapper(watched);
    // An async mapper is refused; its rejection must not end the process as well.
    if (isPromise(result)) result.catch(() => {});
    return { result, lacking };
  } catch (error) {
    return { thrown: { error }, lacking };
  }
}

/** The keys or tags of one version of a row. Throws if they are not known for certain. */
export function namesOf(
  target: Target,
  kind: 'keys' | 'tags',
  row: Row,
  columns: readonly string[],
): string[] {
  const mapper = target[kind];
  if (!mapper) return [];
  const { result, thrown, lacking } = attempt(mapper, row, columns);
  if (lacking !== undefined) {
    throw unmapped(target, `${kind} read the column ${lacking}, which the log does not carry`);
  }
  if (thrown) throw unmapped(target, `${kind} threw "${messageOf(thrown.error)}"`, thrown.error);
  if (!Array.isArray(result) || !result.every((name) => name === null || typeof name === 'string')) {
    throw unmapped(target, `${kind} returned ${describe(result)}, which is not an array of strings`);
  }
  // Nothing can be cached under a name that the cache would refuse.
  return result.filter((name) => name && name.length <= MAX_LENGTHS[kind]);
}

export function unmapped(target: Target, reason: string, cause?: unknown): FeedError {
  const message = `For a row of ${target.table}, ${reason}. Everything cached from the table is invalidated.`;
  return new FeedError('FEED_UNMAPPED_ROW', message, { option: `tables.${target.table}`, cause });
}

/**
 * The old and new versions of a changed row, cut down to the replica identity. Other columns of a new version
 * are left out because their old values are unknown, so a key made from them would be missed.
 */
export function versionsOf(
  identity: readonly string[],
  before: Row | undefined,
  after: Row | undefined,
): Row[] {
  return [before, after]
    .filter((version) => version !== undefined)
    .map((version) => {
      const row: Record<string, unknown> = Object.create(null);
      for (const name of identity) {
        // A large value that did not change is sent with the old version only.
        const value = version[name] === undefined ? before?.[name] : version[name];
        if (value !== undefined) row[name] = value;
      }
      return row;
    });
}
