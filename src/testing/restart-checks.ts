import assert from 'node:assert/strict';
import { type Bus, type Seen, UNGUARDED } from '../store/contract.ts';
import { type Checks, draft, eventually, LONG_MS, type Trial } from './trial.ts';

/** How much older than the restart a list that was made after it may claim to be. */
const AGE_SLACK_MS = 500;

const durable = (data: string) => draft(data, { durable: true });

/** Restarts the server, and gives a new connection once the trial's name can be read on it. */
async function restart(trial: Trial): Promise<Trial> {
  await trial.subject.restart?.();
  const after = await trial.connect();
  await onceBack(() => after.read());
  return after;
}

/** Each of several servers may return at its own time. */
async function onceBack<T>(ask: () => Promise<T>): Promise<T> {
  const answered = () =>
    ask().then(
      (answer) => ({ answer }),
      () => undefined,
    );
  return (await eventually('the store to return', answered)).answer;
}

/** `history` has the replies to the writes that the name had before the restart. */
async function assertRecovered(after: Trial, name: string, history: Seen[]): Promise<void> {
  const seen = await onceBack(() => after.read(undefined, name));
  const records = history.filter(({ data }) => data !== undefined);
  const assertStale = async (): Promise<void> => {
    for (const { stamp } of records) {
      const late = await after.swap(stamp, draft('late'), name);
      assert.equal(late.wrote, false, 'A stamp from before the restart must not match.');
    }
  };
  if (seen.inherited) {
    assert.ok(
      records.some(({ data }) => data === seen.data),
      'An inherited record must keep its data.',
    );
    await assertStale();
  } else if (seen.data !== undefined) {
    assert.equal(seen.data, history.at(-1)?.data, 'A record that lost a later write must be inherited.');
  }
  const rewritten = await after.swap(seen.stamp, durable('first'), name);
  assert.deepEqual([rewritten.wrote, rewritten.inherited], [true, false]);
  await assertStale();
}

export const restartChecks: Checks = {
  // A counter that starts again repeats itself only if both runs of writes follow a restart.
  async 'repeats no stamp from one restart to the next'(trial) {
    const stamps: string[] = [];
    for (let restarts = 0; restarts < 2; restarts++) {
      const after = await restart(trial);
      for (let writes = 0; writes < 4; writes++) stamps.push((await after.put(durable('same'))).stamp);
    }
    assert.equal(new Set(stamps).size, stamps.length, 'A stamp came back after a restart.');
  },

  async 'shows after a restart the last write, nothing, or an inherited record'(trial) {
    const histories = new Map<string, Seen[]>();
    const changes = { kept: [], replaced: [durable('second')], deleted: [undefined] };
    for (const [fate, drafts] of Object.entries(changes)) {
      const name = `${trial.prefix}${fate}`;
      const history = [await trial.put(durable('first'), name)];
      for (const next of drafts) history.push(await trial.swap(UNGUARDED, next, name));
      histories.set(name, history);
    }
    const after = await restart(trial);
    for (const [name, history] of histories) await assertRecovered(after, name, history);
  },

  async 'keeps a member list whole over a restart, or starts one that tells its age'(trial) {
    const { bus } = trial.store;
    if (!bus) return;
    await trial.put(durable('witness'));
    const epochs = new Map<string, string>();
    const [announced, renewed] = trial.names(2) as [string, string];
    for (const group of [announced, renewed]) {
      epochs.set(group, (await bus.renew(group, 'a', LONG_MS)).epoch);
      await bus.announce(group, 'news', false);
    }
    const started = performance.now();
    const after = await restart(trial);
    const { inherited } = await after.read();
    const busAfter = after.store.bus as Bus;
    for (const [group, epoch] of epochs) {
      const found = await onceBack(() => busAfter.announce(group, 'news', false));
      if (found) {
        assert.ok(!inherited, 'Where records are inherited, a list must count as missing.');
        const whole = found.epoch === epoch && found.sequence > 1 && found.members[0]?.id === 'a';
        assert.ok(whole, 'A list that lost a write must count as missing.');
        continue;
      }
      // Either call can create a list.
      if (group === renewed) await busAfter.renew(group, 'b', LONG_MS);
      const fresh = await busAfter.announce(group, 'news', true);
      assert.ok(fresh && fresh.epoch !== epoch, 'A new list needs a new epoch.');
      const young = fresh.listAgeMs <= performance.now() - started + AGE_SLACK_MS;
      assert.ok(young, `A list that replaces a lost one claims to be ${fresh.listAgeMs} ms old.`);
    }
  },
};
