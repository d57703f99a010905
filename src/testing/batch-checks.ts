import assert from 'node:assert/strict';
import { ABSENT, type Draft, type Seen, UNGUARDED } from '../store/contract.ts';
import {
  answers,
  assertSameRecord,
  BRIEF_MS,
  type Checks,
  draft,
  LONG_MS,
  type Trial,
  times,
} from './trial.ts';

const fewNames = (trial: Trial): string[] => trial.names(Math.min(trial.store.maxBatch, 6));

/** One batch of UNGUARDED swaps. */
function putAll(
  { store }: Trial,
  names: string[],
  next: (index: number) => Draft | undefined,
): Promise<Seen[]> {
  const swaps = names.map((name, index) => ({ name, expected: UNGUARDED, draft: next(index) }));
  return answers(store.swap(swaps), names.length);
}

/** Batches of UNGUARDED writes, of both writes and deletes, and of deletes change just the unguarded records. */
async function assertGuards(trial: Trial, names: string[], guards: (Seen | undefined)[]): Promise<void> {
  for (const data of [['new', 'new', 'new'], ['newer', 'newer', undefined], []]) {
    const dataAt = (index: number): string | undefined => data[index % 3];
    const swapped = await putAll(trial, names, (index) => {
      const text = dataAt(index);
      return text === undefined ? undefined : draft(text);
    });
    const after = await answers(trial.store.read(names), names.length);
    for (const [index, guard] of guards.entries()) {
      assert.equal(swapped[index]?.wrote, !guard, 'In a batch, UNGUARDED must match just the unguarded.');
      for (const seen of [swapped[index], after[index]] as Seen[]) {
        if (guard) assertSameRecord(seen, guard);
        else assert.equal(seen.data, dataAt(index));
      }
    }
  }
}

export const batchChecks: Checks = {
  async 'answers a full batch of reads in order'(trial) {
    const { store } = trial;
    const names = trial.names(store.maxBatch).reverse();
    const isPresent = (index: number): boolean => index % 3 === 0;
    const swaps = names
      .filter((_, index) => isPresent(index))
      .map((name) => ({ name, expected: ABSENT, draft: draft(name) }));
    await answers(store.swap(swaps), swaps.length);
    for (const create of [undefined, draft('created')]) {
      const seen = await answers(store.read(names, create), names.length);
      assert.deepEqual(
        seen.map(({ data, wrote }) => [data, wrote]),
        names.map((name, index) => (isPresent(index) ? [name, false] : [create?.data, Boolean(create)])),
      );
    }
  },

  async 'answers a full batch of mixed swaps in order'(trial) {
    const { store } = trial;
    const names = trial.names(store.maxBatch).reverse();
    const before = await answers(store.read(names, draft('before')), names.length);
    // In turn: replace, refuse, delete.
    const swaps = names.map((name, index) => ({
      name,
      expected: index % 3 === 1 ? ABSENT : (before[index] as Seen).stamp,
      draft: index % 3 === 2 ? undefined : draft(name),
    }));
    const wanted = names.map((name, index) => [name, 'before', undefined][index % 3]);
    const swapped = await answers(store.swap(swaps), names.length);
    assert.deepEqual(
      swapped.map(({ data, wrote }) => [data, wrote]),
      times(names.length, (index) => [wanted[index], index % 3 !== 1]),
    );
    const after = await answers(store.read(names), names.length);
    assert.deepEqual(
      after.map(({ data }) => data),
      wanted,
    );
  },

  async 'keeps the guard of each record in a batch'(trial) {
    const { store } = trial;
    const names = fewNames(trial);
    const created = await answers(store.read(names, draft('created', { guarded: true })), names.length);
    await assertGuards(trial, names, created);

    const swaps = names.map((name, index) => ({
      name,
      expected: (created[index] as Seen).stamp,
      draft: draft('swapped', { guarded: index % 2 === 0 }),
    }));
    const swapped = await answers(store.swap(swaps), names.length);
    await assertGuards(
      trial,
      names,
      swapped.map((seen, index) => (index % 2 === 0 ? seen : undefined)),
    );
  },

  async 'keeps the lifetime of each record in a batch'(trial) {
    const names = fewNames(trial);
    const ttlAt = (index: number): number => (index % 2 === 0 ? BRIEF_MS : LONG_MS);
    const written = await putAll(trial, names, (index) => draft('same', { ttlMs: ttlAt(index) }));
    const check = async (seen: Seen, index: number): Promise<void> => {
      if (ttlAt(index) < LONG_MS) return trial.assertLives(seen, ttlAt(index), names[index]);
      await trial.outlast(BRIEF_MS);
      assertSameRecord(await trial.read(undefined, names[index]), seen);
    };
    await Promise.all(written.map(check));
  },
};
