import assert from 'node:assert/strict';
import { ABSENT, UNGUARDED } from '../store/contract.ts';
import { AWKWARD_TEXTS } from './content-checks.ts';
import { answers, type Checks, draft, type Trial } from './trial.ts';

const MAX_PAGES = 100_000;

async function* pages({ store }: Trial, prefix: string): AsyncGenerator<readonly string[]> {
  let cursor: string | undefined;
  for (let count = 0; count === 0 || cursor !== undefined; count++) {
    assert.ok(count < MAX_PAGES, 'The scan does not end.');
    const page = await store.scan?.(prefix, cursor);
    assert.ok(page, 'The store has no scan.');
    for (const name of page.names) assert.ok(name.startsWith(prefix), `"${name}" lacks "${prefix}".`);
    yield page.names;
    cursor = page.cursor;
  }
}

async function scanAll(trial: Trial, prefix: string): Promise<string[]> {
  const found = new Set<string>();
  for await (const names of pages(trial, prefix)) for (const name of names) found.add(name);
  return [...found].sort();
}

async function swapAll({ store }: Trial, names: readonly string[], data?: string): Promise<void> {
  const change = data ? { expected: ABSENT, draft: draft(data) } : { expected: UNGUARDED, draft: undefined };
  for (let from = 0; from < names.length; from += store.maxBatch) {
    const swaps = names.slice(from, from + store.maxBatch).map((name) => ({ name, ...change }));
    await answers(store.swap(swaps), swaps.length);
  }
}

export const scanChecks: Checks = {
  async 'scans nothing under an unused prefix'(trial) {
    await trial.put(draft('beside'));
    assert.deepEqual(await scanAll(trial, `${trial.prefix}unused`), []);
  },

  async 'scans by a prefix taken literally'(trial) {
    const names = AWKWARD_TEXTS.map((text) => `${trial.prefix}${text}#😀`);
    await swapAll(trial, names, 'scanned');
    assert.deepEqual(await scanAll(trial, trial.prefix), names.toSorted());
    for (const text of ['a', '%', '_', '*', '?', '[a]', '\\', '日本語']) {
      const prefix = `${trial.prefix}${text}#`;
      assert.deepEqual(await scanAll(trial, prefix), [`${prefix}😀`]);
    }
  },

  async 'scans every name, though each page is deleted before the next'(trial) {
    const names = trial.names(1100);
    await swapAll(trial, names, 'x'.repeat(1000));
    const missed = new Set(names);
    for await (const page of pages(trial, trial.prefix)) {
      await swapAll(
        trial,
        page.filter((name) => missed.delete(name)),
      );
    }
    assert.equal(missed.size, 0, `The scan missed ${missed.size} names.`);
  },
};
