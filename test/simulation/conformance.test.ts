import { setTimeout as sleep } from 'node:timers/promises';
import { describe, test } from 'vitest';
import { storeChecks } from '../../src/testing.ts';
import { World } from './harness/world.ts';

/** The checks wait in real time, so virtual time is made to keep pace with it. */
async function inRealTime(world: World, run: () => Promise<void>): Promise<void> {
  let over = false;
  const finished = run().finally(() => {
    over = true;
  });
  finished.catch(() => {});
  const startedAt = performance.now();
  while (!over) {
    await world.scheduler.run(() => world.sleep(performance.now() - startedAt - world.now), 1e9);
    await sleep(1);
  }
  await finished;
}

const variants = {
  'like Redis': {},
  "with batches that are not atomic, on clients' clocks": {
    atomicBatches: false,
    clock: 'client',
    bus: false,
  },
};

describe.each(Object.entries(variants))('the simulated store, %s', (_, variant) => {
  let world: World;
  let skewMs: number;
  const stepClocks = (ms) => world.processes.map((process) => process.stepWallClock(ms));
  const checks = storeChecks({
    open: () => world.spawn({ skewMs }).store,
    scan: true,
    bus: variant.bus ?? true,
    restart: async () => world.server.restart(world.server.snapshot()),
    async withClockAhead(ms, work) {
      stepClocks(ms);
      await work();
      stepClocks(-ms);
    },
  });
  for (const { name, run } of checks) {
    test(name, () => {
      world = new World(1);
      skewMs = Date.now() - world.server.now;
      world.server.stepClock(skewMs);
      Object.assign(world.variant, variant);
      world.network.latencyMs = 0.01;
      return inRealTime(world, run);
    });
  }
});
