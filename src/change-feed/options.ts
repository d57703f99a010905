import { MAX_TAG_LENGTH } from '../cache/call-options.ts';
import { checkCallbackOption, checkInteger, checkOptionNames, describe } from '../common/checks.ts';
import type { ErrorHandler } from '../common/reporter.ts';
import { ArgumentError, OptionError } from '../errors.ts';

/** A row's replica identity columns, as `pg` parses them. */
// biome-ignore lint/suspicious/noExplicitAny: as in pg, so that a callback may name its own row type
export type ChangedRow = any;

/** Gives the keys or tags of a row, from the row alone. `null` and `''` stand for "none". */
export type RowMapper = (row: ChangedRow) => readonly (string | null)[];

/** The part of `LeaseCache` that a feed calls. */
export interface FeedCache {
  readonly prefix: string;
  readonly isShared: boolean;
  invalidate(keys: string[]): Promise<unknown>;
  invalidateTags(tags: string[]): Promise<unknown>;
  clear(): Promise<unknown>;
}

/** What a change to one table invalidates in one cache. */
export interface TableRule {
  cache: FeedCache;
  /** Called with the old and the new version of each changed row. */
  keys?: RowMapper;
  tags?: RowMapper;
  /**
   * A tag that every entry made from this table carries. It is invalidated where the feed would otherwise
   * call `clear`. Without `keys` and `tags`, every change invalidates it.
   */
  tableTag?: string;
}

export interface FeedAddress {
  /** A `postgres://` URL or a `pg` client configuration, for a direct connection to the primary. */
  database: string | object;
  /** The name of the replication slot and of the publication. */
  name: string;
}

export interface FeedOptions extends FeedAddress {
  /** By table name, with its schema where the search path does not find it. */
  tables: Readonly<Record<string, TableRule | readonly TableRule[]>>;
  /** Change it when `keys` or `tags` change for some rows only, which the feed cannot see by itself. */
  version?: string;
  /** How long `followChanges` and `caughtUp` wait. Default 60,000. */
  waitMs?: number;
  /** How long a follower may be silent, or unable to invalidate, before another takes over. Default 10,000. */
  takeoverMs?: number;
  /** Told of every failure that the feed absorbs. Default: one process warning for each run of them. */
  onError?: ErrorHandler;
}

/** A rule, with the name of its table as the user wrote it. */
export interface Target extends Readonly<TableRule> {
  readonly table: string;
}

export interface Address {
  readonly config: object;
  readonly name: string;
}

export interface Settings extends Address {
  readonly targets: readonly Target[];
  readonly version: string;
  readonly waitMs: number;
  readonly takeoverMs: number;
}

const FEED_OPTIONS = ['database', 'name', 'tables', 'version', 'waitMs', 'takeoverMs', 'onError'];
export const DEFAULT_TAKEOVER_MS = 10_000;

export function checkAddress(options: FeedAddress): Address {
  // No message here quotes what it was given: a misplaced URL holds a password.
  if (typeof options !== 'object' || options === null) {
    throw new ArgumentError('Options must be an object, such as { database, name, tables }.');
  }
  checkOptionNames(options, FEED_OPTIONS);
  const { name } = options;
  // PostgreSQL allows 63 characters, and a temporary slot's name needs 15 of them.
  if (typeof name !== 'string' || !/^[a-z0-9_]{1,48}$/.test(name)) {
    const allowed = '1 to 48 lower-case letters, digits and underscores';
    throw new OptionError('name', `must be ${allowed}, since it names a replication slot.`);
  }
  return { name, config: checkDatabase(options.database) };
}

function checkDatabase(database: unknown): object {
  if (typeof database === 'string') return { connectionString: checkUrl(database) };
  if (typeof database !== 'object' || database === null || 'query' in database || 'then' in database) {
    const why = 'The feed opens connections of its own, so it cannot use a pool or a client.';
    throw new OptionError('database', `must be a postgres:// URL or a pg configuration. ${why}`);
  }
  const { connectionString, password } = database as { connectionString?: string; password?: unknown };
  if (connectionString) checkUrl(connectionString);
  // A pool's `options` hide the password from a spread.
  return { ...database, password };
}

/** pg reads the pieces of a malformed URL as host and database names, which then appear in errors. */
function checkUrl(url: string): string {
  const rest = /^postgres(?:ql)?:\/\/(.*)$/s.exec(url)?.[1];
  if (rest !== undefined && !/^[^/?#]*(?:[/#][^?]*|\?[^=]*)@/.test(rest)) return url;
  const form = 'postgres://user:password@host:port/database';
  throw new OptionError('database', `must have the form ${form}, with any / ? # in the password %-encoded.`);
}

export function checkSettings(options: FeedOptions): Settings {
  const address = checkAddress(options);
  const { tables, version = '' } = options;
  checkCallbackOption('onError', options.onError);
  if (typeof version !== 'string')
    throw new OptionError('version', `must be a string; got ${describe(version)}.`);
  const isMap = typeof tables === 'object' && tables !== null && !Array.isArray(tables);
  const targets = Object.entries(isMap ? tables : {}).flatMap(([table, rules]) =>
    [rules].flat().map((rule) => checkRule(table, rule)),
  );
  if (targets.length === 0) {
    throw new OptionError('tables', 'must name at least one table, as in { products: { cache, keys } }.');
  }
  return {
    ...address,
    targets,
    version,
    waitMs: checkInteger('waitMs', options.waitMs ?? 60_000, 1),
    takeoverMs: checkInteger('takeoverMs', options.takeoverMs ?? DEFAULT_TAKEOVER_MS, 500, 3_600_000),
  };
}

function checkRule(table: string, rule: TableRule): Target {
  const option = `tables.${table}`;
  if (typeof rule !== 'object' || rule === null) throw new OptionError(option, 'must be { cache, keys }.');
  const { cache, keys, tags, tableTag } = rule;
  const methods = [cache?.invalidate, cache?.invalidateTags, cache?.clear];
  if (methods.some((method) => typeof method !== 'function')) {
    throw new OptionError(`${option}.cache`, `must be a LeaseCache; got ${describe(cache)}.`);
  }
  checkOptionNames(rule, ['cache', 'keys', 'tags', 'tableTag']);
  checkCallbackOption(`${option}.keys`, keys);
  checkCallbackOption(`${option}.tags`, tags);
  const isTag = typeof tableTag === 'string' && tableTag !== '' && tableTag.length <= MAX_TAG_LENGTH;
  if (tableTag !== undefined && !isTag) {
    const wanted = `a string of 1 to ${MAX_TAG_LENGTH} characters`;
    throw new OptionError(`${option}.tableTag`, `must be ${wanted}; got ${describe(tableTag)}.`);
  }
  if (!keys && !tags && !tableTag) throw new OptionError(option, 'needs keys, tags or tableTag.');
  return { table, cache, keys, tags, tableTag };
}
