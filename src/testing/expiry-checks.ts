import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { MAX_TTL_MS } from '../common/checks.ts';
import { ABSENT, type Seen } from '../store/contract.ts';
import { assertSameRecord, type Checks, draft, eventually, type Trial } from './trial.ts';

/** A server may read its clock for the reply a moment apart from judging the record. */
const SLACK_MS = 100;

/** Judged by the times in the replies, so a slow machine cannot fail it. */
async function assertLives(trial: Trial, name: string, written: Seen, ttlMs: number): Promise<void> {
  await eventually(`a record of ${ttlMs} ms to expire`, async () => {
    const { data, now } = await trial.read(undefined, name);
    const ageMs = now - written.writtenAt;
    if (data === undefined) assert.ok(ageMs > ttlMs - SLACK_MS, `${ttlMs} ms ended after ${ageMs} ms.`);
    else assert.ok(ageMs < ttlMs + SLACK_MS, `A record of ${ttlMs} ms was returned after ${ageMs} ms.`);
    return data === undefined;
  });
}

export const expiryChecks: Checks = {
  async 'ends a record after ttlMs, neither sooner nor later'(trial) {
    const live = async (ttlMs: number): Promise<void> => {
      const name = `${trial.prefix}${ttlMs}`;
      const brief = draft('brief', { ttlMs, durable: ttlMs > 1000 });
      const written = await (ttlMs === 300 ? trial.read(brief, name) : trial.put(brief, name));
      await assertLives(trial, name, written, ttlMs);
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
    await assertLives(trial, trial.name, await trial.swap(extended.stamp, draft('cut', { ttlMs: 50 })), 50);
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
    const old = await trial.putExpired({ guarded: true });
    assert.equal((await trial.read()).stamp, ABSENT);
    assert.equal((await trial.swap(old.stamp, draft('late'))).wrote, false);
    await trial.putExpired({ guarded: true });
    assert.equal((await trial.swap(ABSENT, draft('new'))).wrote, true);
  },
};
