import { expect, test } from 'vitest';
import { Gateway } from '../../src/store/gateway.ts';
import { badNetwork, injectFaults, PROCESS_FAULTS, SERVER_FAULTS, simulate } from './harness/index.ts';
import { loadMutant } from './harness/mutants.ts';

const draft = { data: 'x', ttlMs: 60_000 };
const holds = async (scenario) => expect(await simulate(1, scenario)).toEqual([]);
const broken = async (scenario) => (await simulate(1, scenario)).map(({ promise }) => promise);

test('a seed gives the same run every time, and another seed a different one', async () => {
  async function logOf(seed) {
    const log = [];
    const violations = await simulate(seed, async (world) => {
      world.network = badNetwork(world);
      for (let i = 0; i < 3; i++) {
        const process = world.spawn(world.badClock());
        const gateway = new Gateway({ store: process.store, runtime: process.runtime, storeTimeoutMs: 200 });
        void (async () => {
          for (; ; await process.sleep(10)) {
            log.push([world.now, await gateway.read(`k${world.random.int(0, 5)}`, draft).catch(String)]);
          }
        })();
      }
      const kinds = [...PROCESS_FAULTS, ...SERVER_FAULTS];
      await injectFaults(world, { kinds, forMs: 3000, everyMs: 200, longestMs: 500 });
    });
    expect(violations).toEqual([]);
    return log;
  }
  const first = await logOf(1);
  expect(first.length).toBeGreaterThan(100);
  expect(await logOf(1)).toEqual(first);
  expect(await logOf(2)).not.toEqual(first);
});

test('a pause holds timers, a sleep also stops the monotonic clock, and a crash ends everything', () =>
  holds(async (world) => {
    const fired = {};
    for (const fault of ['pause', 'suspend', 'crash']) {
      const process = world.spawn();
      const { runtime } = process;
      const [monotonic, wall] = [runtime.monotonic(), runtime.wall()];
      runtime.after(100, () => {
        const elapsed = [runtime.monotonic() - monotonic, runtime.wall() - wall];
        fired[fault] = elapsed.map((ms) => Math.round(ms / 10) * 10);
      });
      process[fault](500);
    }
    await world.sleep(1000);
    expect(fired).toEqual({ pause: [500, 500], suspend: [100, 600] });
  }));

test('a restart brings back old records, inherited and under new stamps', () =>
  holds(async (world) => {
    const { store } = world.spawn();
    const [before] = await store.read(['k'], draft);
    const snapshot = world.server.snapshot();
    await store.swap([{ name: 'k', expected: before.stamp, draft: undefined }]);
    world.server.restart(snapshot);
    const [after] = await store.swap([{ name: 'k', expected: before.stamp, draft: undefined }]);
    expect(after).toMatchObject({ data: 'x', inherited: true, wrote: false });
  }));

test('a resent request recognises its write, and a late duplicate writes under a new stamp', () =>
  holds(async (world) => {
    const { store } = world.spawn();
    Object.assign(world.network, { resend: 0.9, slowMs: 10 });
    expect(await store.swap([{ name: 'a', expected: '', draft }])).toMatchObject([{ wrote: true }]);
    Object.assign(world.network, { resend: 0, duplicate: 1, slowMs: 1e7 });
    const [first] = await store.read(['b'], draft);
    world.server.flush();
    await world.sleep(1e7);
    expect(world.server.records.get('b').stamp).not.toBe(first.stamp);
  }));

test('deadlocks, unhandled rejections, leftover timers and breaches of the contract fail a run', async () => {
  expect(await broken(() => new Promise(() => {}))).toEqual(['scenario']);
  expect(await broken(async () => void Promise.reject(new Error('x')))).toEqual(['no unhandled rejection']);
  expect(await broken((world) => world.spawn().store.read(['a', 'a']))).toEqual(['store contract']);
  const leaveTimer = async (world) => {
    world.spawn().runtime.inBackground(10, () => {});
    world.checkNothingLeft(world.processes[0]);
  };
  expect(await broken(leaveTimer)).toEqual(['clean close']);
});

test('a mutant differs by its edit, and an edit that no longer matches is an error', async () => {
  const edit = { file: 'store/contract.ts', text: "UNGUARDED = '*'", replacement: "UNGUARDED = '?'" };
  expect((await loadMutant([edit])).UNGUARDED).toBe('?');
  await expect(loadMutant([{ ...edit, text: 'no such text' }])).rejects.toThrow('0 times');
});
