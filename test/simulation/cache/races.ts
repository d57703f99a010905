import { expect } from 'vitest';
import { expectRead, holdOnce, script, versionOf } from './script.ts';

const named = { tags: 'named' } as const;
const lagging = { options: { replicaLagMs: 400 }, replicaBehindMs: 395 };
const laggingWithoutClock = { ...lagging, variant: { clock: 'client', bus: false } } as const;

const priceRace = (loadMs: number) =>
  script(
    { options: { leaseMs: 5000, pollMs: 50, waitMs: 2000, staleMs: 10_000 }, longestWorkMs: loadMs },
    async ({ world, a, b, c, change }) => {
      const slow = a.read('k3', { afterMs: loadMs });
      await world.sleep(50);
      await change(b, 'k3');
      await expectRead(c.read('k3'), { version: 2, source: 'filled' });
      expect(world.now).toBeLessThan(100);
      await expectRead(slow, { version: 1, source: 'lost' });
    },
  );

/** Races between loads and changes, by name. */
export const races = {
  'a slow load caches nothing after an invalidation': priceRace(500),
  'nor does one that outlives its lease': priceRace(6000),

  "an older load cannot fill under a newer one's lease": script({}, async ({ world, a, b, c, change }) => {
    const older = a.read('k3', { afterMs: 100 });
    await world.sleep(20);
    await change(b, 'k3');
    const newer = b.read('k3', { afterMs: 300 });
    await older;
    await Promise.all([c.read('k3'), newer]);
  }),

  'a later read does not join an older load': script({}, async ({ world, a, b, change }) => {
    void a.read('k3', { afterMs: 300 });
    await world.sleep(20);
    await change(b, 'k3');
    void b.read('k3', { afterMs: 100 });
    await world.sleep(20);
    await a.read('k3');
  }),

  'a herd loads once, though the load outlasts many leases': script(
    { healthy: true },
    async ({ deployment }) => {
      const clients = Array.from({ length: 8 }, () => deployment.start({}, deployment.world.badClock()));
      const read = (client) => client.read('k3', { afterMs: 4500 });
      const answers = await Promise.all(clients.flatMap((client) => Array(5).fill(client).map(read)));
      expect(new Set(answers.map(({ results }) => results[0].origin)).size).toBe(1);
    },
  ),

  'a killed holder blocks others for one lease': script({}, async ({ world, a, b, note }) => {
    void a.read('k3', { afterMs: 1000 });
    await world.sleep(20);
    a.process.crash();
    note('crash', a);
    await expectRead(b.read('k3'), { source: 'filled' });
    expect(world.now).toBeLessThan(2100);
  }),

  'a repeated request does not bring a lease back': script({}, async ({ world, a, b, change }) => {
    const slow = a.read('k3', { afterMs: 300 });
    await world.sleep(20);
    const { data } = world.server.records.get('sim:c#k3');
    await change(b, 'k3');
    await a.process.store.read(['sim:c#k3'], { data, ttlMs: 2000 });
    await expectRead(slow, { source: 'lost' });
  }),

  'a restart brings back no invalidated value or tag': script({}, async (stage) => {
    const { world, a, b, change, note, changeTag } = stage;
    await Promise.all([a.read('k3'), a.read('k0', named)]);
    const snapshot = world.server.snapshot();
    await change(b, 'k3');
    await changeTag(b, 'red');
    world.server.restart(snapshot);
    note('restart');
  }),

  'a writer that dies after its commit leaves nothing old': script({}, async ({ world, a, b, c, note }) => {
    await b.read('k3');
    const die = () => [a.process.crash(), note('crash', a)];
    void a.write(['k3'], { beforeMs: 4500, onCommit: die });
    for (let i = 0; i < 25; i++) await Promise.all([b.read('k3'), c.invalidate(['k4']), world.sleep(300)]);
  }),

  'a write that outlasts its first lease stays covered': script(
    { healthy: true },
    async ({ world, a, b }) => {
      void a.write(['k3'], { beforeMs: 4500, afterMs: 500 });
      while (world.now < 5000) await Promise.all([b.read('k3'), world.sleep(200)]);
    },
  ),

  'a late set does not hide under a tag that was made anew': script(
    { options: { versionOf } },
    async ({ world, deployment, a, b, c, changeTag }) => {
      const late = deployment.commit('k0');
      await changeTag(b, 'red');
      const loading = c.read('k0', { ...named, afterMs: 100 });
      await world.sleep(30);
      await a.set('k0', late);
      await Promise.all([loading, b.read('k0', named)]);
    },
  ),

  'a late set does not outlast a clear that found no record': script(
    { options: { versionOf } },
    async ({ deployment, a, b }) => {
      const late = deployment.commit('k3');
      deployment.commit('k3');
      await b.clear();
      await a.set('k3', late);
    },
  ),

  'a late set does not outlast a command that found no record': script(
    { options: { versionOf } },
    async ({ deployment, a }) => {
      const late = deployment.commit('k3');
      deployment.commit('k3');
      await deployment.command(['k3']);
      await a.set('k3', late);
    },
  ),

  'a tag does not expire under a load that has just begun': script(
    { healthy: true, options: { ttlMs: 300, leaseMs: 250 } },
    async ({ world, a, b }) => {
      await a.read('k0', named);
      await world.sleep(world.server.records.get('sim:t#red').expiresAt - world.server.now - 30);
      const loading = a.read('k0', { ...named, afterMs: 100 });
      await world.sleep(50);
      await Promise.all([loading, b.read('k0', named)]);
    },
  ),

  'a load that is joined before its tags show does not read an old replica': script(
    lagging,
    async ({ world, a, b, changeTag }) => {
      await a.read('k1', named);
      await world.sleep(500);
      holdOnce(a, 'holdRequestMs', /^swap.*red/, 100);
      const first = a.read('k0', { ...named, afterMs: 50 });
      await world.sleep(30);
      await changeTag(b, 'red');
      await Promise.all([first, a.read('k0', named)]);
    },
  ),

  'a key that clear never saw is not loaded from an old replica': script(
    lagging,
    async ({ world, deployment, a, b }) => {
      await world.sleep(500);
      deployment.commit('k3');
      await b.clear();
      await a.read('k3');
    },
  ),

  'a tag whose creation was delayed does not pass for an old one': script(
    laggingWithoutClock,
    async ({ world, a, b, c, changeTag }) => {
      holdOnce(a, 'holdRequestMs', /^read sim:t#red.* or create/, 600);
      const delayed = a.read('k1', named);
      await world.sleep(550);
      await changeTag(b, 'red');
      await delayed;
      await expectRead(c.read('k0', named), { version: 2 });
    },
  ),

  'nor does one that was created again after it was lost': script(
    laggingWithoutClock,
    async ({ world, a, b, c, changeTag }) => {
      holdOnce(a, 'holdRequestMs', /^swap.*t#red/, 50);
      const delayed = a.read('k0', named);
      await world.sleep(30);
      await changeTag(b, 'red');
      holdOnce(a, 'holdRequestMs', /^swap.*t#red/, 600);
      await world.sleep(570);
      await changeTag(b, 'red');
      await delayed;
      await expectRead(c.read('k0', named), { version: 3 });
    },
  ),

  'dating a tag does not shorten its life': script(laggingWithoutClock, async ({ world, a }) => {
    await a.process.store.read(['sim:t#red'], { data: '1,9000000', ttlMs: 9_000_000 });
    await a.read('k0', named);
    expect(world.server.records.get('sim:t#red').expiresAt - world.server.now).toBeGreaterThan(8_990_000);
  }),

  'a delayed clear does not make a later one look old': script(
    laggingWithoutClock,
    async ({ world, deployment, a, b, c }) => {
      holdOnce(a, 'holdRequestMs', /^swap.*cleared/, 600);
      const delayed = a.clear();
      await world.sleep(550);
      deployment.commit('k3');
      await b.clear();
      await delayed;
      await expectRead(c.read('k3'), { version: 2 });
    },
  ),

  'a second invalidation does not extend a stale copy': script(
    { options: { staleMs: 200 } },
    async ({ world, a, b, c, change }) => {
      await a.read('k3');
      await change(b, 'k3');
      await world.sleep(150);
      await change(b, 'k3');
      void a.read('k3', { afterMs: 500 });
      await world.sleep(20);
      await expectRead(c.read('k3'), { version: 1, source: 'stale' });
      await world.sleep(60);
      await c.read('k3');
    },
  ),

  'a delayed invalidation does not revive a value that has expired since': script(
    { options: { ttlMs: 200, staleMs: 60, replicaLagMs: 2000 } },
    async ({ world, a, b, c, change }) => {
      // Its marker keeps the record beyond the value's life.
      await change(b, 'k3');
      await a.read('k3');
      holdOnce(b, 'holdRequestMs', /^swap/, 500);
      await change(b, 'k3');
      void a.read('k3', { afterMs: 100 });
      await world.sleep(20);
      await expectRead(c.read('k3'), { version: 3 });
    },
  ),

  'a rejected invalidation binds its process, and is made up for': script({}, async (stage) => {
    const { world, a, change } = stage;
    await a.read('k3');
    a.process.link.cut(10, 'refuse');
    expect(await change(a, 'k3')).toEqual({ error: 'STORE_UNAVAILABLE' });
    await world.sleep(15);
    await a.read('k3');
  }),
};
