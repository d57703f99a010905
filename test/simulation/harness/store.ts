import type { Bus, Draft, Result, Seen, Store } from '../../../src/store/contract.ts';
import type { SimulatedProcess } from './process.ts';
import type { Request } from './server.ts';
import type { World } from './world.ts';

/** Which kind of store the server plays. */
export interface Variant {
  bus: boolean;
  scan: boolean;
  /** If not, the names of a batch are handled at different times, in any order. */
  atomicBatches: boolean;
  /** A swap tells whether the group has a member list. */
  unwatched: boolean;
  clock: 'store' | 'client';
  maxBatch: number;
  maxDataBytes: number;
  shards: number;
  maxWritesInFlight?: number;
}

export const defaultVariant: Readonly<Variant> = {
  bus: true,
  scan: true,
  atomicBatches: true,
  unwatched: true,
  clock: 'store',
  maxBatch: 128,
  maxDataBytes: 65_536,
  shards: 1,
};

/** The `Store` through which one process reaches the server. A call that breaks the contract fails the run. */
export function connect(world: World, process: SimulatedProcess): Store {
  const { server, shards, variant, random, scheduler } = world;
  const { link } = process;

  function batch(describe: () => string, names: string[], step: (slot: number, request: Request) => Seen) {
    const count = names.length;
    const clientNow = variant.clock === 'client' ? process.runtime.wall() : undefined;
    const request = { id: ++world.requests, clientNow };
    const attempt = (slot: number): Result => {
      if (!random.chance(world.network.failName)) return step(slot, request);
      if (random.chance(0.5)) step(slot, request);
      return new Error('one shard is down');
    };
    const replies = link.request<Result[]>(describe, (answer) => {
      const results = new Array<Result>(count);
      let left = count;
      const carryOut = (slot: number) =>
        shards.reach(names[slot], () => {
          results[slot] = attempt(slot);
          if (--left === 0) answer(results);
        });
      for (let slot = 0; slot < count; slot++) {
        if (variant.atomicBatches || count === 1) carryOut(slot);
        else scheduler.after(random.next() * world.network.latencyMs * 2, () => carryOut(slot));
      }
    });
    if (clientNow === undefined) return replies;
    // As on the real stores, a write is dated when it leaves, and its reply when that arrives.
    const arrived = (result: Result) =>
      'wrote' in result && result.wrote ? { ...result, now: process.runtime.wall() } : result;
    return replies.then((results) => results.map(arrived));
  }

  const single = <T>(name: string, what: string, step: () => T) =>
    link.request<T>(
      () => what,
      (answer) => shards.reach(name, () => answer(step())),
    );

  const bus: Bus = {
    publish: (channel, text) =>
      single(channel, `publish ${channel} ${text}`, () => server.publish(channel, text)),
    subscribe: (channel, listener) => link.subscribe(channel, listener),
    reconnect: () => link.resubscribe(),
    renew: (group, member, leaseMs) =>
      single(group, `renew ${member}`, () => server.renew(group, member, leaseMs)),
    announce: (group, text, create) =>
      single(group, `announce ${text}`, () => server.announce(group, text, create)),
    leave: (group, member) => single(group, `leave ${member}`, () => server.leave(group, member)),
  };

  return {
    label: 'simulated',
    clock: variant.clock,
    maxBatch: variant.maxBatch,
    maxDataBytes: variant.maxDataBytes,
    maxWritesInFlight: variant.maxWritesInFlight,
    read([...names], create) {
      checkBatch(world, names, [create]);
      const describe = () => `read ${names}${create ? ` or create ${JSON.stringify(create)}` : ''}`;
      return batch(describe, names, (slot, request) => server.read(names[slot], create, request));
    },
    swap([...swaps], group) {
      const [names, drafts] = [swaps.map(({ name }) => name), swaps.map(({ draft }) => draft)];
      checkBatch(world, names, drafts);
      const describe = () => `swap ${JSON.stringify(swaps)}`;
      return batch(describe, names, (slot, request) => server.swap(swaps[slot], group, request));
    },
    ...(variant.scan && {
      scan: (prefix, at) => single(`${prefix}${at}`, `scan ${prefix}`, () => server.scan(prefix, at)),
    }),
    ...(variant.bus && { bus }),
    ...(variant.shards > 1 && { shardOf: (name) => shards.of(name) }),
  };
}

function checkBatch(world: World, names: string[], drafts: (Draft | undefined)[]): void {
  const { maxBatch, maxDataBytes, clock } = world.variant;
  const breach = (what: string) => world.fail('store contract', what);
  if (names.length < 1 || names.length > maxBatch) breach(`a batch of ${names.length} names`);
  if (names.length > 1 && new Set(names).size < names.length) breach(`a name twice in ${names}`);
  for (const draft of drafts) {
    if (!draft) continue;
    const { data, ttlMs } = draft;
    const endless = ttlMs === Number.POSITIVE_INFINITY && clock === 'client';
    if (!endless && !(Number.isInteger(ttlMs) && ttlMs >= 1)) breach(`ttlMs ${ttlMs} for ${data}`);
    if (data === '' || data.includes('\0') || Buffer.byteLength(data) > maxDataBytes) {
      breach(`the data ${JSON.stringify(data.slice(0, 80))}`);
    }
  }
}
