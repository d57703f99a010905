import type { MemoryStore } from '../../../src/index.ts';
import type { RedisServer } from '../../support/redis-server.ts';
import { heapAfterGc } from '../usage.ts';
import type { Allowance } from './flatness.ts';

export const allowances = {
  'heap MiB': { share: 0.05, plus: 0 },
  handles: { share: 0, plus: 5 },
  timers: { share: 0.1, plus: 10 },
  connections: { share: 0, plus: 0 },
  channels: { share: 0, plus: 4 },
  'Redis keys': { share: 0.05, plus: 0 },
  'keys without TTL': { share: 0, plus: 0 },
  'local records': { share: 0.05, plus: 0 },
} satisfies Record<string, Allowance>;

export type Sample = Record<keyof typeof allowances, number>;

/** Node lists only the timers that keep the process alive, and a leaked one would not be among them. */
export function watchTimers(): () => number {
  let timers: NodeJS.Timeout[] = [];
  const count = () => {
    timers = timers.filter((timer) => !Reflect.get(timer, '_destroyed'));
    return timers.length;
  };
  for (const name of ['setTimeout', 'setInterval'] as const) {
    globalThis[name] = new Proxy(globalThis[name], {
      apply(start, self, args) {
        const timer = Reflect.apply(start, self, args);
        timers.push(timer);
        return timer;
      },
    }) as never;
  }
  return count;
}

export async function sample(redis: RedisServer, local: MemoryStore, timers: () => number): Promise<Sample> {
  const inProcess = {
    handles: process.getActiveResourcesInfo().filter((kind) => !/Timeout|Immediate/.test(kind)).length,
    timers: timers(),
    'heap MiB': Number((heapAfterGc() / 2 ** 20).toFixed(2)),
    'local records': local.size,
  };
  const info = await redis.command<string>('INFO');
  const field = (name: string) => Number(new RegExp(`\\b${name}[:=](\\d+)`).exec(info)?.[1] ?? 0);
  return {
    ...inProcess,
    // Less the one that asks.
    connections: field('connected_clients') - 1,
    channels: field('pubsub_channels'),
    'Redis keys': field('keys'),
    'keys without TTL': field('keys') - field('expires'),
  };
}
