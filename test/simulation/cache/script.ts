import { expect } from 'vitest';
import type { Fault, Scenario, World } from '../harness/index.ts';
import type { Client } from './client.ts';
import { keysWith } from './database.ts';
import { Deployment, type Setup } from './deployment.ts';

export interface Stage {
  readonly world: World;
  readonly deployment: Deployment;
  /** Three processes, with clocks an hour apart where the store keeps the time. */
  readonly a: Client;
  readonly b: Client;
  readonly c: Client;
  /** Commits a change to `key`, and has `client` invalidate it. */
  change(client: Client, key: string): Promise<unknown>;
  /** The same for every key that has `tag`, by invalidating the tag. */
  changeTag(client: Client, tag: string): Promise<unknown>;
  /** Tells the checker of a fault that the script has caused. */
  note(kind: Fault['kind'], client?: Client, ms?: number): void;
}

export const versionOf = (row) => row.version;

/** One order of events, written out. The checker judges it as it does a random run. */
export function script(
  { variant, ...setup }: Partial<Setup> & { variant?: Partial<World['variant']> },
  play: (stage: Stage) => Promise<void>,
): Scenario {
  return async (world, product) => {
    Object.assign(world.variant, variant);
    const options = { ttlMs: 60_000, ...setup.options };
    const deployment = new Deployment(world, product, { longestWorkMs: 5000, ...setup, options });
    const hourMs = world.variant.clock === 'store' ? 3_600_000 : 0;
    const [a, b, c] = [0, hourMs, -hourMs].map((skewMs) => deployment.start({}, { skewMs }));
    const change = (client, key) => {
      deployment.commit(key);
      return client.invalidate([key]);
    };
    const changeTag = (client, tag) => {
      for (const key of keysWith([tag])) deployment.commit(key);
      return client.invalidateTags([tag]);
    };
    const note = (kind, client, ms = 0) => deployment.noteFault({ kind, ms, process: client?.process });
    await play({ world, deployment, a, b, c, change, changeTag, note });
    await deployment.finish();
  };
}

export async function expectRead(read: Promise<{ results?: unknown[] }>, expected: object): Promise<void> {
  expect((await read).results?.[0]).toMatchObject(expected);
}

/** Delays the next request, or its reply, whose description matches. */
export function holdOnce(client: Client, side: 'holdRequestMs' | 'holdReplyMs', what: RegExp, ms: number) {
  const { link } = client.process;
  link[side] = (description) => {
    if (!what.test(description)) return 0;
    link[side] = undefined;
    return ms;
  };
}
