import assert from 'node:assert/strict';
import { ABSENT, UNGUARDED } from '../store/contract.ts';
import { assertSameRecord, type Checks, draft } from './trial.ts';

/** 64 bits need this many printable ASCII characters. */
const MIN_STAMP_LENGTH = 10;
const DAY_MS = 86_400_000;

export const recordChecks: Checks = {
  async 'reads an unused name as absent, and does not create it'(trial) {
    for (const { data, stamp, wrote, inherited } of [await trial.read(), await trial.read()]) {
      assert.deepEqual([data, stamp, wrote, inherited], [undefined, ABSENT, false, false]);
    }
  },

  async 'shows a write to every connection'(trial) {
    const written = await trial.swap(ABSENT, draft('one'));
    assert.deepEqual([written.data, written.wrote, written.inherited], ['one', true, false]);
    const seen = await (await trial.connect()).read();
    assertSameRecord(seen, written);
    assert.deepEqual([seen.wrote, seen.inherited], [false, false]);
  },

  async 'gives times in epoch milliseconds, on one clock'(trial) {
    const before = await trial.read();
    const written = await trial.put(draft('one'));
    const after = await trial.read();
    assert.ok(Math.abs(before.now - Date.now()) < DAY_MS, `${before.now} is not in epoch milliseconds.`);
    const moments = [before.now, written.writtenAt, written.now, after.now];
    const inOrder = moments.every((moment, index) => moment >= (moments[index - 1] ?? 0) - 1);
    assert.ok(inOrder, `A read, a write, its reply and a later read are out of order: ${moments}.`);
  },

  async 'creates on a read only where there is no record'(trial) {
    const created = await trial.read(draft('first'));
    assert.deepEqual([created.data, created.wrote], ['first', true]);
    for (const data of ['second', 'first']) {
      const seen = await trial.read(draft(data));
      assert.equal(seen.wrote, false, 'A read must not claim a record that another read created.');
      assertSameRecord(seen, created);
    }
    assert.equal((await trial.swap(created.stamp, draft('next'))).wrote, true);
  },

  async 'replaces and deletes a record by its stamp'(trial) {
    const first = await trial.put(draft('one'));
    const second = await trial.swap(first.stamp, draft('two'));
    assert.deepEqual([second.data, second.wrote], ['two', true]);
    assertSameRecord(await trial.read(), second);
    const deleted = await trial.swap(second.stamp, undefined);
    assert.deepEqual([deleted.data, deleted.wrote], [undefined, true]);
    const seen = await trial.read();
    assert.equal(seen.data, undefined);
    assert.equal((await trial.swap(seen.stamp, draft('three'))).wrote, true);
  },

  async 'refuses a swap that expects another record, and answers with what is there'(trial) {
    const old = await trial.put(draft('old'));
    const current = await trial.put(draft('current'));
    for (const expected of [old.stamp, ABSENT]) {
      for (const next of [draft('late'), draft('current'), undefined]) {
        await trial.assertRefused(expected, next, current);
      }
    }
  },

  async 'does not bring a deleted record back for its old stamp'(trial) {
    const old = await trial.put(draft('old'));
    await trial.swap(UNGUARDED, undefined);
    const late = await trial.swap(old.stamp, draft('late'));
    assert.deepEqual([late.data, late.wrote], [undefined, false]);
    assert.equal((await trial.swap(old.stamp, undefined)).wrote, false);
    assert.equal((await trial.read(draft('new'))).wrote, true);
  },

  async 'tells a record from an earlier one with the same data'(trial) {
    const first = await trial.put(draft('A'));
    const between = await trial.swap(first.stamp, draft('B'));
    const again = await trial.swap(between.stamp, draft('A'));
    await trial.assertRefused(first.stamp, draft('late'), again);
    await trial.swap(again.stamp, undefined);
    const recreated = await trial.read(draft('A'));
    for (const { stamp } of [first, again]) await trial.assertRefused(stamp, draft('late'), recreated);
  },

  async 'never repeats a stamp'(trial) {
    const same = draft('same');
    const stamps: string[] = [];
    for (const side of await trial.rivals(2)) {
      for (let round = 0; round < 8; round++) {
        const created = await side.read(same);
        stamps.push(
          created.stamp,
          (await side.swap(created.stamp, same)).stamp,
          (await side.put(same)).stamp,
        );
        await side.swap(UNGUARDED, undefined);
      }
    }
    assert.equal(new Set(stamps).size, stamps.length, 'A stamp came back.');
    for (const stamp of stamps) assert.ok(stamp.length >= MIN_STAMP_LENGTH, `"${stamp}" is under 64 bits.`);
  },

  async 'matches UNGUARDED to an absent record and to one that is not guarded'(trial) {
    const nothing = await trial.swap(UNGUARDED, undefined);
    assert.deepEqual([nothing.data, nothing.wrote], [undefined, true]);
    await trial.put(draft('one', { durable: true }));
    assert.equal((await trial.put(draft('two', { guarded: false }))).data, 'two');
    assert.equal((await trial.swap(UNGUARDED, undefined)).wrote, true);
    assert.equal((await trial.read()).data, undefined);
  },

  async 'changes a guarded record only by its stamp'(trial) {
    const created = await trial.read(draft('created', { guarded: true }));
    await trial.assertRefused(UNGUARDED, undefined, created);
    const swapped = await trial.swap(created.stamp, draft('swapped', { guarded: true }));
    for (const next of [draft('late'), undefined]) await trial.assertRefused(UNGUARDED, next, swapped);
    assert.equal((await trial.swap(swapped.stamp, draft('open'))).wrote, true);
    const guardedAgain = await trial.put(draft('guarded', { guarded: true }));
    assert.equal((await trial.swap(guardedAgain.stamp, undefined)).wrote, true);
    await trial.put(draft('free'));
  },
};
