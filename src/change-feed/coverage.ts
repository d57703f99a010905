// Decides whether a slot can be trusted to hold every change that a feed needs. No I/O.

import { digest } from '../common/digest.ts';
import type { Routes } from './backlog.ts';
import type { Publication, Relation, Slot } from './catalog.ts';
import type { Target } from './options.ts';
import { hasVirtualIdentity } from './refusals.ts';

/** What the permanent slot has been following. It is kept as the publication's comment. */
export interface Coverage {
  /** Stands for the tables, the caches and the way from rows to keys. Equal layouts share a follower. */
  readonly layout: string;
  /** Changes if the publication may have stopped sending one of the tables for a while. */
  readonly membership: string;
  /** By table. Changes when rows change without the log saying so: a new column, a dropped partition. */
  readonly definitions: Readonly<Record<string, string>>;
}

const FORMAT = 'leasekit-feed 1 ';

export function formatCoverage(coverage: Coverage): string {
  return FORMAT + JSON.stringify(coverage);
}

export function parseCoverage(comment: string | null | undefined): Coverage | undefined {
  if (!comment?.startsWith(FORMAT)) return undefined;
  try {
    const coverage = JSON.parse(comment.slice(FORMAT.length));
    return coverage.layout && coverage.membership && coverage.definitions ? coverage : undefined;
  } catch {
    return undefined;
  }
}

export function coverageOf(
  layout: string,
  relations: readonly Relation[],
  publication: Publication,
): Coverage {
  const entries = publication.entries.filter((entry) => relations.some(({ oid }) => oid === entry.oid));
  const definitions = [...new Set(relations.map(({ table }) => table))].map((table) => {
    const own = relations.filter((relation) => relation.table === table);
    return [table, digest(own.map(({ oid, revision }) => [oid, revision]))];
  });
  return {
    layout,
    membership: digest([publication.revision, entries.map(({ id }) => id)]),
    definitions: Object.fromEntries(definitions),
  };
}

/** The permanent slot is made only after the caches were cleared, so finding it proves that they were. */
export function canResume(slot: Slot | undefined, recorded: Coverage | undefined, now: Coverage): boolean {
  if (!slot?.fits || slot.lost || slot.confirmed === null) return false;
  return recorded?.layout === now.layout && recorded.membership === now.membership;
}

export function redefined(targets: readonly Target[], before: Coverage, now: Coverage): Target[] {
  return targets.filter(({ table }) => before.definitions[table] !== now.definitions[table]);
}

export function unpublished(relations: readonly Relation[], publication: Publication | undefined): string[] {
  const listed = new Set(publication?.entries.map(({ oid }) => oid));
  const missing = relations.filter(({ oid, listable }) => listable && !listed.has(oid));
  return [...new Set(missing.map(({ sqlName }) => sqlName))];
}

/** What must leave the publication before the application can update and delete again. */
export function obstructed(relations: readonly Relation[], publication: Publication): string[] {
  const listed = new Set(publication.entries.map(({ oid }) => oid));
  const tables = new Set(relations.filter(hasVirtualIdentity).map(({ table }) => table));
  // A partition leaves with its parent. A child by inheritance leaves alone: another layout may follow the rest.
  const leaving = relations.filter(
    (each) =>
      listed.has(each.oid) && (hasVirtualIdentity(each) || (each.kind === 'p' && tables.has(each.table))),
  );
  return [...new Set(leaving.map(({ sqlName }) => sqlName))];
}

export function routesOf(
  targets: readonly Target[],
  relations: readonly Relation[],
  published: readonly number[],
): Routes {
  const routes = new Map<number, Target[]>(published.map((oid) => [oid, []]));
  for (const { oid, table } of relations) {
    routes.set(oid, [...(routes.get(oid) ?? []), ...targets.filter((target) => target.table === table)]);
  }
  return routes;
}

/** What changes to unknown relations may have touched. One that is gone again may have been any partition. */
export function touchedBy(
  strangers: Iterable<number>,
  routes: Routes,
  partitioned: readonly Target[],
): Target[] {
  return [...strangers].flatMap((oid) => routes.get(oid) ?? partitioned);
}
