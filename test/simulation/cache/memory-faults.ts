import { expect } from 'vitest';
import type { Client } from './client.ts';
import { expectRead, holdOnce, type Stage, script } from './script.ts';

const READ_LEASE_MS = 1000;

/** `a` has k3 in memory, and the member list is old enough to be trusted. */
const warm = (play: (stage: Stage) => Promise<void>) =>
  script({ options: { memory: true } }, async (stage) => {
    const { world, a, b } = stage;
    await a.read('k4');
    await world.sleep(READ_LEASE_MS + 100);
    await b.invalidate(['k0']);
    await a.read('k3');
    await a.read('k3');
    await expectRead(a.read('k3'), { source: 'memory' });
    await play(stage);
  });

async function timeChange({ world, change }: Stage, client: Client): Promise<number> {
  const from = world.now;
  expect(await change(client, 'k3')).toBeUndefined();
  return world.now - from;
}

/** `a` hears nothing, and reads from the moment that the invalidation returns. */
const unheard = (befall: (stage: Stage) => void) =>
  warm(async (stage) => {
    const { world, a, b } = stage;
    befall(stage);
    a.process.link.deafen(5000);
    await timeChange(stage, b);
    for (let i = 0; i < 20; i++) await Promise.all([a.read('k3'), world.sleep(100)]);
  });

/** `a` reads as the first thing after it wakes, before any timer or message. */
const stopped = (kind: 'pause' | 'suspend') =>
  warm(async (stage) => {
    const { world, a, b, note } = stage;
    a.process[kind](3000);
    note(kind, a, 3000);
    const woken = world.sleep(3000);
    await timeChange(stage, b);
    await woken;
    await a.read('k3');
  });

/** What can befall a process that serves from memory, by name. */
export const memoryFaults = {
  'a stopped reader': stopped('pause'),
  'a reader whose machine sleeps': stopped('suspend'),
  'a deaf reader': unheard(() => {}),
  'a reader cut off from the store': unheard(({ a }) => a.process.link.cut(3000, 'drop')),
  'a flush': unheard(({ world, note }) => [world.server.flush(), note('flush')]),
  'a restart': unheard(({ world, note }) => [world.server.restart(world.server.snapshot()), note('restart')]),
  'a lost member list': unheard(({ world }) => world.server.loseMemberLists()),

  'a cut-off reader whose wall clock steps back': warm(async (stage) => {
    stage.a.process.stepWallClock(-3_600_000);
    stage.a.process.link.cut(3000, 'drop');
    await timeChange(stage, stage.b);
    await stage.a.read('k3');
  }),

  'one lost message': warm(async (stage) => {
    const { world, a, b } = stage;
    a.process.link.deafen(10);
    const changed = timeChange(stage, b);
    await world.sleep(15);
    await Promise.all([b.invalidate(['k4']), changed]);
    await a.read('k3');
  }),

  'a reply that an invalidation overtakes': warm(async ({ world, a, b, change }) => {
    holdOnce(a, 'holdReplyMs', /^read.*k4/, 100);
    const overtaken = a.read('k4');
    await world.sleep(10);
    await change(b, 'k4');
    await overtaken;
    await a.read('k4');
  }),

  'an invalidator that dies before it announces': warm(async ({ world, a, b, c, change, note }) => {
    holdOnce(b, 'holdReplyMs', /^swap/, 100);
    void change(b, 'k3');
    await world.sleep(20);
    b.process.crash();
    note('crash', b);
    await c.invalidate(['k3']);
    await a.read('k3');
  }),

  'a dead reader delays invalidations once, by one lease at most': warm(async (stage) => {
    stage.a.process.crash();
    stage.note('crash', stage.a);
    expect(await timeChange(stage, stage.b)).toBeLessThan(READ_LEASE_MS + 20);
    expect(await timeChange(stage, stage.b)).toBeLessThan(20);
  }),

  'a clean close delays nobody': warm(async (stage) => {
    await stage.a.cache.close();
    void stage.a.close();
    expect(await timeChange(stage, stage.b)).toBeLessThan(20);
  }),

  'steady invalidations of other keys leave the tier warm': warm(async ({ a, b, change }) => {
    for (let i = 0; i < 300; i++) {
      await change(b, 'k4');
      await expectRead(a.read('k3'), { source: 'memory' });
    }
  }),

  'the time left of a copy counts a short sleep': warm(async ({ world, a, note }) => {
    a.process.suspend(300);
    note('suspend', a, 300);
    await world.sleep(301);
    await expectRead(a.read('k3'), { source: 'memory' });
  }),
};
