import { expect } from 'vitest';
import type { Scenario } from '../harness/index.ts';
import { KEYS } from './database.ts';
import { expectRead, type Stage, script } from './script.ts';

export const IN_SERVICE = 'healthy shards stay in service';
const SILENT_MS = 6000;
const MEMBER_LIST = 'sim:g#members';

/** Two cached keys on different shards, and then the shard of `down` falls silent. */
function withSilentShard(
  play: (stage: Stage, keys: { down: string; up: string }) => Promise<void>,
  { silentMs = SILENT_MS, options = {} } = {},
): Scenario {
  return script({ options, variant: { shards: 3 } }, async (stage) => {
    const { shards } = stage.world;
    const shardOf = (key) => shards.of(`sim:c#${key}`);
    const down = KEYS.find((key) => shardOf(key) !== shards.of(MEMBER_LIST));
    const up = KEYS.find((key) => shardOf(key) !== shardOf(down));
    await stage.a.getMany([down, up]);
    shards.silence(shardOf(down), silentMs, true);
    await play(stage, { down, up });
    await stage.world.sleep(SILENT_MS);
  });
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

  'calls that a blip swallowed do not prolong it': withSilentShard(
    async (stage, { down }) => {
      const { world, a } = stage;
      for (; world.now < 600; await world.sleep(2)) void a.read(down);
      await world.sleep(450);
      await expectHits(stage, down);
    },
    { silentMs: 800 },
  ),

  'a lost probe does not prolong an outage': withSilentShard(
    async (stage, { down }) => {
      await stage.a.read(down);
      await stage.world.sleep(300);
      await expectHits(stage, down);
    },
    { silentMs: 1200 },
  ),

  'an invalidation that partly failed still waits for a deaf member': withSilentShard(
    async ({ world, deployment, a, b }, { down, up }) => {
      await a.read(down);
      await world.sleep(1000);
      await b.read(up);
      b.process.link.deafen(2000);
      for (const key of [down, up]) deployment.commit(key);
      expect(await a.invalidate([down, up])).toEqual({ error: 'STORE_TIMEOUT' });
      await expectRead(b.read(up), { version: 2 });
    },
    { options: { memory: true } },
  ),

  'keys that leave a silent shard are served again': withSilentShard(async (stage, { down }) => {
    const { world, a } = stage;
    await a.read(down);
    const silent = world.shards.of(`sim:c#${down}`);
    while (world.shards.of(`sim:c#${down}`) === silent) world.shards.reshard();
    await expectHits(stage, down);
  }),
};
