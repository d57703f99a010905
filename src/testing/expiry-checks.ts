import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { MAX_TTL_MS } from '../common/checks.ts';
import { ABSENT, type Draft, type Seen, UNGUARDED } from '../store/contract.ts';
import { assertSameRecord, BRIEF_MS, type Checks, draft, type Trial } from './trial.ts';

/** Offers a record in every way that a guarded one refuses. `oldStamp` is that of an earlier write. */
async function offer(trial: Trial, oldStamp: string, next: Draft): Promise<Seen[]> {
  const replies = [await trial.read(next)];
  for (const expected of [oldStamp, ABSENT, UNGUARDED]) replies.push(await trial.swap(expected, next));
  return replies;
}

export const expiryChecks: Checks = {
  async 'ends a record after ttlMs, neither sooner nor later'(trial) {
    const live = async (ttlMs: number): Promise<void> => {
      const name = `${trial.prefix}${ttlMs}`;
      const brief = draft('brief', { ttlMs, durable: ttlMs > 1000 });
      const written = await (ttlMs === 300 ? trial.read(brief, name) : trial.put(brief, name));
      await trial.assertLives(written, ttlMs, name);
    };
    await Promise.all([1, 300, 500, 1200].map(live));
  },

  async 'keeps a record of 40 days or ten years, and without a clock one of Infinity'(trial) {
    const endless = trial.store.clock === 'client' ? [Number.POSITIVE_INFINITY] : [];
    for (const ttlMs of [40 * 86_400_000, MAX_TTL_MS, ...endless]) {
      const written = await trial.put(draft(String(ttlMs), { ttlMs }));
      await sleep(5);
      assertSameRecord(await trial.read(), written);
      await trial.swap(written.stamp, undefined);
    }
  },

  async 'gives a record the lifetime of its last write'(trial) {
    await trial.put(draft('brief', { ttlMs: 100 }));
    const extended = await trial.put(draft('long'));
    await sleep(150);
    assertSameRecord(await trial.read(), extended);
    await trial.assertLives(await trial.swap(extended.stamp, draft('cut', { ttlMs: 50 })), 50);
  },

  async 'does not shorten a lifetime for a creating read or a swap that writes nothing'(trial) {
    const old = await trial.put(draft('old'));
    const kept = await trial.put(draft('kept', { guarded: true }));
    await offer(trial, old.stamp, draft('brief', { ttlMs: BRIEF_MS }));
    await trial.outlast(BRIEF_MS);
    assertSameRecord(await trial.read(), kept);
  },

  async 'does not extend a lifetime for a creating read or a swap that writes nothing'(trial) {
    const old = await trial.put(draft('old'));
    const kept = await trial.put(draft('kept', { guarded: true, ttlMs: 150 }));
    const replies = await offer(trial, old.stamp, draft('long'));
    // On a slow machine the record may end first, and an offer then rightly takes its place.
    if (!replies.some(({ wrote }) => wrote)) await trial.assertLives(kept, 150);
  },

  async 'lets a swap and a creating read take the place of an expired record'(trial) {
    const old = await trial.putExpired({ guarded: true });
    const created = await trial.read(draft('created'));
    assert.deepEqual([created.data, created.wrote], ['created', true]);
    await trial.assertRefused(old.stamp, undefined, created);

    await trial.putExpired({ guarded: true });
    const swapped = await trial.swap((await trial.read()).stamp, draft('swapped'));
    assert.deepEqual([swapped.data, swapped.wrote], ['swapped', true]);
  },

  async 'does not show an expired record to a refused swap'(trial) {
    const old = await trial.put(draft('old'));
    await trial.putExpired();
    const seen = await trial.swap(old.stamp, draft('late'));
    assert.deepEqual([seen.data, seen.wrote], [undefined, false]);
  },

  async 'treats an expired record as absent, where the store has the clock'(trial) {
    if (trial.store.clock === 'client') return;
    // Each request gets a record of its own, since the first to meet one may purge it.
    const meet = async (what: string, wrote: boolean, act: (name: string, old: Seen) => Promise<Seen>) => {
      const name = `${trial.prefix}${what}`;
      const seen = await act(name, await trial.putExpired({ guarded: true }, name));
      assert.equal(seen.wrote, wrote, `${what} must ${wrote ? '' : 'not '}write over an expired record.`);
      if (!wrote) assert.deepEqual([seen.data, seen.stamp], [undefined, ABSENT]);
    };
    await Promise.all([
      meet('A read', false, (name) => trial.read(undefined, name)),
      meet('A swap by its stamp', false, (name, { stamp }) => trial.swap(stamp, draft('late'), name)),
      meet('An ABSENT swap', true, (name) => trial.swap(ABSENT, draft('new'), name)),
      meet('An UNGUARDED swap', true, (name) => trial.swap(UNGUARDED, draft('new'), name)),
    ]);
  },
};
