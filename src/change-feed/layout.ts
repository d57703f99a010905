// Checks a feed's settings against the database, and works out which processes may share a follower.

import { digest } from '../common/digest.ts';
import { randomToken } from '../common/token.ts';
import { type Relation, readPublication, readRelations } from './catalog.ts';
import type { Control } from './control.ts';
import { parseCoverage } from './coverage.ts';
import type { Parsers } from './decoder.ts';
import type { Settings, Target } from './options.ts';
import { checkMappers, checkPublication, checkTablesExist, relationProblem } from './refusals.ts';
import { filledSample, plainSample, rehearse } from './samples.ts';
import { foreignSlot, mendPublication, readPermanentSlot } from './slots.ts';

export interface Layout {
  /** Equal in processes that would invalidate the same things for the same changes. */
  readonly id: string;
  /** `false` if a cache lives in this process, where no other follower can reach it. */
  readonly isShared: boolean;
}

function namesIn(result: unknown): string[] {
  if (!Array.isArray(result)) return [];
  // A field of made-up JSON is an array that prints as its path, or the built-in method of that name.
  const isName = (name: unknown): boolean =>
    ['string', 'function'].includes(typeof name) || Array.isArray(name);
  return result.filter(isName).map(String);
}

/**
 * Judges `keys` and `tags` by the names that they give, since their source differs from build to build. Where
 * they give none, the source is all there is, and a needless clear is better than a missed change.
 */
function behaviourOf(target: Target, relation: Relation, parsers: Parsers): string {
  const tryOn = (sample: typeof plainSample) =>
    rehearse(target, relation, relation.columns, (column) => sample(column, parsers));
  const plain = tryOn(plainSample);
  const names = tryOn(filledSample).map(({ kind, result }, index) => {
    const given = namesIn(result);
    if (given.some(Boolean)) return [kind, given];
    // A mapper that throws on a made-up element may still give names for an empty array.
    return [kind, String(target[kind]), namesIn(plain[index]?.result)];
  });
  return digest([target.table, relation.sqlName, target.cache.prefix, target.tableTag, names]);
}

/** Throws a refusal, naming the fix, before anything has been published. */
export async function settleLayout(settings: Settings, control: Control, parsers: Parsers): Promise<Layout> {
  const { name, targets, version } = settings;
  const relations = await readRelations(
    control,
    targets.map(({ table }) => table),
  );
  const slot = await readPermanentSlot(control);
  const publication = await readPublication(control);
  const isOurs = parseCoverage(publication?.comment) !== undefined;
  if (slot && !(slot.fits && isOurs)) throw foreignSlot(name);
  if (publication) checkPublication(name, publication, relations);
  // Before the other refusals, so that a start which fails does not leave writes blocked.
  if (publication && isOurs) await mendPublication(control, relations, publication);

  checkTablesExist(targets, relations);
  const problem = relations.map(relationProblem).find(Boolean);
  if (problem) throw problem;
  const behaviours = targets.map((target) => {
    const own = relations.filter(({ table }) => table === target.table);
    for (const relation of own) if (relation.kind === 'r') checkMappers(target, relation, parsers);
    return behaviourOf(target, own[0] as Relation, parsers);
  });

  const isShared = targets.every(({ cache }) => cache.isShared);
  return { id: digest(isShared ? [version, behaviours.sort()] : randomToken()), isShared };
}
