import { expect } from 'vitest';
import type { Scenario } from '../harness/index.ts';
import { KEYS } from './database.ts';
import { expectRead, type Stage, script } from './script.ts';

export const IN_SERVICE = 'healthy shards stay in service';
const SILENT_MS = 6000;

/** Two cached keys on different shards, and then the shard of `down` falls silent. */
function withSilentShard(
  play: (stage: Stage, keys: { down: string; up: string }) => Promise<void>,
): Scenario {
  const scenario = script({}, async (stage) => {
    const { shards } = stage.world;
    const shardOf = (key) => shards.of(`sim:c#${key}`);
    const down = 'k3';
    const up = KEYS.find((key) => shardOf(key) !== shardOf(down));
    await stage.a.getMany([down, up]);
    shards.silence(shardOf(down), SILENT_MS, true);
    await play(stage, { down, up });
    await stage.world.sleep(SILENT_MS);
  });
  return (world, product) => {
    world.variant.shards = 3;
    return scenario(world, product);
  };
}

/** For two seconds, each read of `key` is a hit that waits for no deadline. */
async function expectHits({ world, a }: Stage, key: string, sameTick: string[] = []): Promise<void> {
  for (let i = 0; i < 20; i++) {
    const askedAt = world.now;
    const [{ results }] = await Promise.all([key, ...sameTick].map((each) => a.read(each)));
    const { source } = results[0];
    const tookMs = world.now - askedAt;
    if (source !== 'hit' || tookMs > 50) world.fail(IN_SERVICE, `${key}: ${source} after ${tookMs} ms`);
    await world.sleep(100);
  }
}

/** Faults of one shard among several, by name. */
export const shardFaults = {
  'reads of a silent shard do not hold up the others': withSilentShard(async (stage, { down, up }) => {
    const { world, a } = stage;
    await a.getMany([down, up]);
    await world.sleep(20);
    await expectHits(stage, up, [down]);
  }),

  'a debt to a silent shard does not keep other keys out': withSilentShard(async (stage, { down, up }) => {
    const { world, deployment, a } = stage;
    await a.read(down);
    for (const key of [down, up]) deployment.commit(key);
    expect(await a.invalidate([down, up])).toEqual({ error: 'STORE_TIMEOUT' });
    await expectRead(a.read(up), { version: 2 });
    await expectHits(stage, up);
    await expectRead(a.read(down), { version: 2 });
    expect(world.now).toBeLessThan(SILENT_MS);
  }),

  'keys that leave a silent shard are served again': withSilentShard(async (stage, { down }) => {
    const { world, a } = stage;
    await a.read(down);
    const silent = world.shards.of(`sim:c#${down}`);
    while (world.shards.of(`sim:c#${down}`) === silent) world.shards.reshard();
    await expectHits(stage, down);
  }),
};
