import assert from 'node:assert/strict';
import { ABSENT, UNGUARDED } from '../store/contract.ts';
import { assertSameRecord, type Checks, draft, LONG_MS } from './trial.ts';

export const resendChecks: Checks = {
  async 'knows its own write when a request is carried out twice'(trial) {
    const resending = await trial.connect(trial.subject.openResending?.());
    const created = await resending.read(draft('created'));
    const swapped = await resending.swap(created.stamp, draft('swapped'));
    const guarded = await resending.swap(UNGUARDED, draft('guarded', { guarded: true }));
    assertSameRecord(await trial.read(), guarded);
    const added = await resending.swap(ABSENT, draft('added'), `${trial.name}2`);
    assert.deepEqual(
      [created, swapped, guarded, added].map(({ data, wrote }) => [data, wrote]),
      ['created', 'swapped', 'guarded', 'added'].map((data) => [data, true]),
    );
  },
};

export const foreignChecks: Checks = {
  async 'shows what it cannot read as empty data, which a swap can replace'(trial) {
    for (const byStamp of [true, false]) {
      const name = `${trial.prefix}${byStamp}`;
      await trial.subject.plantForeign?.(name);
      const seen = await trial.read(undefined, name);
      assert.equal(seen.data, '');
      assert.equal((await trial.swap(byStamp ? seen.stamp : UNGUARDED, draft('repaired'), name)).wrote, true);
      assert.equal((await trial.read(undefined, name)).data, 'repaired');
    }
  },
};

export const clockChecks: Checks = {
  async "lets a client's clock hide a record only if clock is client, and never decide a swap"(trial) {
    const first = await trial.put(draft('first'));
    await trial.subject.withClockAhead?.(2 * LONG_MS, async () => {
      assert.equal((await trial.read()).data, trial.store.clock === 'client' ? undefined : 'first');
      assert.equal((await trial.swap(first.stamp, draft('second'))).wrote, true);
    });
    assert.equal((await trial.read()).data, 'second');
  },

  async 'really deletes a record that only looks expired'(trial) {
    await trial.put(draft('alive elsewhere'));
    await trial.subject.withClockAhead?.(2 * LONG_MS, async () => {
      assert.equal((await trial.swap(UNGUARDED, undefined)).wrote, true);
    });
    assert.equal((await trial.read()).data, undefined);
  },
};
