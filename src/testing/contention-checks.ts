import assert from 'node:assert/strict';
import { ABSENT, type Seen, UNGUARDED } from '../store/contract.ts';
import { answers, assertSameRecord, type Checks, draft, type Trial } from './trial.ts';

const RIVALS = 4;
const ROUNDS = 10;

/** In each round all rivals act at once on what `prepare` left. Exactly one may write. */
async function race(
  trial: Trial,
  prepare: (name: string) => Promise<Seen>,
  act: (rival: Trial, name: string, prepared: Seen) => Promise<Seen>,
): Promise<void> {
  const rivals = await trial.rivals(RIVALS);
  const rounds = trial.names(ROUNDS).map(async (name) => ({ name, prepared: await prepare(name) }));
  for (const { name, prepared } of await Promise.all(rounds)) {
    const replies = await Promise.all(rivals.map((rival) => act(rival, name, prepared)));
    const winners = replies.filter(({ wrote }) => wrote);
    assert.equal(winners.length, 1, `${winners.length} of ${RIVALS} rivals were told that they wrote.`);
    for (const seen of [...replies, await trial.read(undefined, name)]) {
      if (seen.data === undefined) assert.equal(winners[0]?.data, undefined, 'A loser missed the record.');
      else assertSameRecord(seen, winners[0] as Seen);
    }
  }
}

async function countUp(rival: Trial): Promise<void> {
  let seen = await rival.read();
  for (let counted = 0, refusals = 0; counted < ROUNDS; ) {
    seen = await rival.swap(seen.stamp, draft(String(Number(seen.data ?? 0) + 1)));
    if (seen.wrote) counted++;
    else assert.ok(++refusals <= RIVALS * ROUNDS, 'A swap was refused though the record had not changed.');
  }
}

// The rivals write the same data, so that a store cannot know its own write by the data.
const same = draft('same');

export const contentionChecks: Checks = {
  'lets one of several reads create a record': (trial) =>
    race(
      trial,
      (name) => trial.read(undefined, name),
      (rival, name) => rival.read(same, name),
    ),

  'lets one of several reads replace an expired record': (trial) =>
    race(
      trial,
      (name) => trial.putExpired({}, name),
      (rival, name) => rival.read(same, name),
    ),

  'lets one of several swaps create a record': (trial) =>
    race(
      trial,
      (name) => trial.read(undefined, name),
      (rival, name) => rival.swap(ABSENT, same, name),
    ),

  'lets one of several swaps replace a record': (trial) =>
    race(
      trial,
      (name) => trial.put(same, name),
      (rival, name, { stamp }) => rival.swap(stamp, same, name),
    ),

  'lets one of several swaps delete a record': (trial) =>
    race(
      trial,
      (name) => trial.put(same, name),
      (rival, name, { stamp }) => rival.swap(stamp, undefined, name),
    ),

  // A read finds an expired record, a rival replaces it, and the read then purges the name.
  async 'does not let a read of an expired record remove a write that races it'(trial) {
    const rivals = await trial.rivals(RIVALS);
    const names = trial.names(2 * ROUNDS);
    await Promise.all(names.map((name) => trial.putExpired({}, name)));
    for (const [round, name] of names.entries()) {
      const writer = round % RIVALS;
      const replies = await Promise.all(
        rivals.map((rival, index) =>
          index === writer ? rival.put(same, name) : rival.read(undefined, name),
        ),
      );
      assertSameRecord(await trial.read(undefined, name), replies[writer] as Seen);
    }
  },

  // A swap writes, a rival writes, and the swap then reads the name for its reply.
  async 'answers a swap that wrote with its own record'(trial) {
    const rivals = await trial.rivals(RIVALS);
    for (const name of trial.names(ROUNDS)) {
      const write = async (rival: Trial, index: number): Promise<void> => {
        const { data } = await rival.put(draft(String(index)), name);
        assert.equal(data, String(index), "A swap that wrote was answered with a rival's record.");
      };
      await Promise.all(rivals.map(write));
    }
  },

  // A read is carried out, a rival writes, and a later read is given the reply to the first.
  async 'shows a finished write to a read, though an earlier read is under way'(trial) {
    const rival = await trial.connect();
    // Large, so that the reply to the earlier read is slower than that to the write.
    const large = draft('x'.repeat(Math.min(trial.store.maxDataBytes, 100_000)));
    const writeThenRead = async (stamp: string): Promise<void> => {
      const written = await rival.swap(stamp, same);
      assertSameRecord(await trial.read(), written);
    };
    for (let round = 0; round < ROUNDS; round++) {
      const { stamp } = await rival.put(large);
      await Promise.all([trial.read(), writeThenRead(stamp)]);
    }
  },

  async 'loses no update of a contended counter'(trial) {
    await Promise.all((await trial.rivals(RIVALS)).map(countUp));
    assert.equal((await trial.read()).data, String(RIVALS * ROUNDS));
  },

  async 'does not let an UNGUARDED swap remove a guarded record that races it'(trial) {
    const rival = await trial.connect();
    for (const name of trial.names(2 * ROUNDS)) {
      const { stamp } = await trial.put(same, name);
      const [, guard] = await Promise.all([
        rival.swap(UNGUARDED, undefined, name),
        trial.swap(stamp, draft('guarded', { guarded: true }), name),
      ]);
      assert.equal((await trial.read(undefined, name)).data, guard.wrote ? 'guarded' : undefined);
    }
  },

  async 'carries out overlapping batches in opposite orders'(trial) {
    const names = trial.names(Math.min(trial.store.maxBatch, 16));
    const work = async ({ store }: Trial, index: number): Promise<void> => {
      const order = index % 2 === 0 ? names : names.toReversed();
      for (let round = 0; round < 3; round++) {
        const seen = await answers(store.read(order, same), order.length);
        const swaps = order.map((name, at) => ({
          name,
          expected: (seen[at] as Seen).stamp,
          draft: (at + round) % 2 === 0 ? draft(name) : undefined,
        }));
        for (const [at, { data }] of (await answers(store.swap(swaps), order.length)).entries()) {
          assert.ok([order[at], same.data, undefined].includes(data), "A name holds another's data.");
        }
      }
    };
    await Promise.all((await trial.rivals(RIVALS)).map(work));
  },
};
