// What the feed refuses to follow, each with its fix. No I/O.
import { describe } from '../common/checks.ts';
import { FeedError } from '../errors.ts';
import { type Publication, quote, type Relation, type Server } from './catalog.ts';
import type { Parsers } from './decoder.ts';
import type { Target } from './options.ts';
import { filledSample, plainSample, rehearse } from './samples.ts';

export function refusal(message: string, table?: string): FeedError {
  return new FeedError('FEED_REFUSED', message, { option: table && `tables.${table}` });
}

export function checkServer({ walLevel, isStandby, standbyNames }: Server): void {
  if (isStandby) throw refusal('The database is a standby. Connect the change feed to the primary.');
  if (walLevel !== 'logical') {
    const fix = 'Run ALTER SYSTEM SET wal_level = logical, then restart PostgreSQL.';
    throw refusal(`The change feed needs wal_level logical, and it is ${walLevel}. ${fix}`);
  }
  if (standbyNames.includes('*')) {
    const harm = 'so the feed would count as a standby, and it and each commit would wait for each other';
    throw refusal(`synchronous_standby_names contains *, ${harm}. List the real standbys by name.`);
  }
}

export function checkTablesExist(targets: readonly Target[], relations: readonly Relation[]): void {
  const missing = targets.find(({ table }) => !relations.some((relation) => relation.table === table));
  if (!missing) return;
  const fix = 'Create it first, or give its schema, as in sales.orders.';
  throw refusal(`The table ${missing.table} does not exist. ${fix}`, missing.table);
}

/** No publication can send a virtual column, and PostgreSQL refuses to change a row whose identity is not sent. */
export function hasVirtualIdentity({ kind, hasFullIdentity, columns }: Relation): boolean {
  return kind === 'r' && hasFullIdentity && columns.some((column) => column.virtual);
}

/** How to give a relation a replica identity with more columns, and keep it writable. */
function widening({ sqlName, columns }: Relation): string {
  const alter = `ALTER TABLE ${sqlName} REPLICA IDENTITY`;
  const virtual = columns.find((column) => column.virtual);
  if (!virtual) return `${alter} FULL`;
  const why = `A full identity makes updates fail unless the virtual column ${quote(virtual.name)} is made STORED.`;
  return `${alter} USING INDEX with a unique index of the columns that keys and tags read. ${why}`;
}

/** Why a relation must not be published, if there is a reason. */
export function relationProblem(relation: Relation): FeedError | undefined {
  const { table, sqlName, kind, logged, columns } = relation;
  if (kind !== 'r' && kind !== 'p') {
    return refusal(
      `${sqlName} is not a plain table, so the log has no changes for it. Follow tables.`,
      table,
    );
  }
  if (!logged) return refusal(`${sqlName} is not logged. Run: ALTER TABLE ${sqlName} SET LOGGED`, table);
  if (hasVirtualIdentity(relation)) {
    const harm = 'has a virtual column in its replica identity, so it cannot be published';
    return refusal(`${sqlName} ${harm}. Run: ${widening(relation)}`, table);
  }
  if (kind === 'p' || columns.some((column) => column.carried)) return undefined;
  const fix = `Add a primary key that is not deferrable, or run: ${widening(relation)}`;
  return refusal(`${sqlName} has no replica identity, so publishing it makes updates fail. ${fix}`, table);
}

export function checkPublication(
  name: string,
  publication: Publication,
  relations: readonly Relation[],
): void {
  const isFiltered = publication.entries.some(
    (entry) => entry.filtered && relations.some((relation) => relation.oid === entry.oid),
  );
  if (publication.complete && !isFiltered) return;
  const needs = 'a list of whole tables, every kind of change, and no publish_via_partition_root';
  throw refusal(`The publication ${name} does not suit the feed, which needs ${needs}. Choose another name.`);
}

/** A mapper that throws is let through, since the made-up row may be to blame. */
export function checkMappers(target: Target, relation: Relation, parsers: Parsers): void {
  const carried = relation.columns.filter((column) => column.carried);
  const attempts = rehearse(target, relation, carried, (column) => plainSample(column, parsers));
  const filled = rehearse(target, relation, carried, (column) => filledSample(column, parsers));
  for (const [index, { kind, result, thrown, lacking }] of attempts.entries()) {
    const who = `tables.${target.table}.${kind}`;
    if (lacking !== undefined) throw refusal(`${who} reads ${whyLacking(lacking, relation)}`, target.table);
    if (thrown || findsListInJson(result, filled[index]?.result)) continue;
    const wrong = Array.isArray(result)
      ? result.filter((name) => typeof name === 'number' || typeof name === 'bigint')
      : [result];
    if (wrong.length === 0) continue;
    const fix = 'It must return an array of strings, such as [String(row.id)], and cannot be async.';
    throw refusal(`${who} gave ${describe(wrong[0])}. ${fix}`, target.table);
  }
}

/** The plain row has no fields inside JSON. In the filled row, one called `keys` or `values` is an array's method. */
function findsListInJson(plain: unknown, filled: unknown): boolean {
  if (Array.isArray(plain)) return false;
  return Array.isArray(filled) || (typeof filled === 'function' && plain === undefined);
}

function whyLacking(name: string, relation: Relation): string {
  const { sqlName, columns } = relation;
  const column = columns.find((each) => each.name === name);
  const reads = `the column ${quote(name)}`;
  if (!column) return `${reads}, but ${sqlName} has only ${columns.map((each) => each.name).join(', ')}.`;
  if (column.omitted) return `${reads}, which is generated and not in the log. Use the columns behind it.`;
  return `${reads}, whose old value the log does not carry. Run: ${widening(relation)}`;
}
