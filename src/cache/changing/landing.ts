// Changes to many names, of which some may fail.
import { aboutKey } from '../../errors.ts';
import type { Result, Seen } from '../../store/contract.ts';
import type { Owed } from './owed.ts';

/** The longest chain of values, each built from the one before, that a list is sure to remove. */
const MAX_LEVELS = 3;

export function hasLanded(outcome: Result | undefined): outcome is Seen {
  return outcome !== undefined && 'stamp' in outcome;
}

/** False only if the store saw, as it made each change, that no memory tier exists. */
export function mayBeWatched(results: readonly Seen[]): boolean {
  return results.some((seen) => !(seen.wrote && seen.unwatched));
}

/** Attempts `size` names at a time. */
export async function attemptEach(
  names: readonly string[],
  attempt: (name: string) => Promise<Seen>,
  size: number = names.length,
): Promise<Result[]> {
  const outcomes: Result[] = [];
  for (let from = 0; from < names.length; from += size) {
    for (const result of await Promise.allSettled(names.slice(from, from + size).map(attempt)))
      outcomes.push(result.status === 'fulfilled' ? result.value : result.reason);
  }
  return outcomes;
}

/**
 * A list lands in any order. If `mayBeRebuilt` says so after the first pass, each further one removes a level of
 * what was built from it half way.
 */
export async function attemptInPasses(
  names: readonly string[],
  attempt: (name: string) => Promise<Seen>,
  mayBeRebuilt: () => Promise<boolean> | boolean,
  size?: number,
): Promise<Result[]> {
  for (let pass = 1; ; pass++) {
    const outcomes = await attemptEach(names, attempt, size);
    if (names.length < 2 || pass === MAX_LEVELS || !outcomes.every(hasLanded)) return outcomes;
    if (pass === 1 && !(await mayBeRebuilt())) return outcomes;
  }
}

/**
 * Announces what landed, gives the rest to `owe` and rejects if there was any. A retry of everything would keep
 * the keys of healthy shards out of the cache, and might never get to the end of a long list.
 */
export async function conclude(
  owed: Owed,
  kind: 'keys' | 'tags',
  names: readonly string[],
  outcomes: readonly Result[],
  owe?: (failed: readonly string[]) => void,
): Promise<void> {
  const firstFailed = outcomes.findIndex((outcome) => !hasLanded(outcome));
  const landed = firstFailed < 0 ? names : names.filter((_, index) => hasLanded(outcomes[index]));
  if (firstFailed >= 0) owe?.(names.filter((_, index) => !hasLanded(outcomes[index])));
  if (mayBeWatched(outcomes.filter(hasLanded))) await owed.announce({ [kind]: landed }, landed[0]);
  if (firstFailed >= 0) throw aboutKey(outcomes[firstFailed], names[firstFailed]);
}
