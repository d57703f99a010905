import { type CutMode, healthyNetwork, type Network } from './link.ts';
import type { SimulatedProcess } from './process.ts';
import type { Snapshot } from './server.ts';
import type { World } from './world.ts';

export const PROCESS_FAULTS = ['pause', 'suspend', 'wall step', 'crash', 'cut', 'deafness'] as const;
export const SERVER_FAULTS = ['outage', 'flush', 'eviction', 'restart', 'lost member list'] as const;
export const SHARD_FAULTS = ['silent shard', 'reshard'] as const;
export type FaultKind = (typeof PROCESS_FAULTS | typeof SERVER_FAULTS | typeof SHARD_FAULTS)[number];

export interface Fault {
  readonly kind: FaultKind;
  /** How long it lasts, or how far the clock steps. */
  readonly ms: number;
  /** The victim of a process fault. */
  readonly process?: SimulatedProcess;
  /** The record that was evicted. */
  readonly name?: string;
}

export interface FaultPlan {
  readonly kinds: readonly FaultKind[];
  readonly forMs: number;
  /** The mean time between faults. */
  readonly everyMs: number;
  /** The longest pause, cut or outage. */
  readonly longestMs: number;
  /** Called just after each fault begins: to record it, or to replace a crashed process. */
  readonly onFault?: (fault: Fault) => void;
}

/** A network on which each kind of mishap is absent, rare or common. */
export function badNetwork({ random }: World, slowMs = 3000): Network {
  const rate = () => random.pick([0, 0.002, 0.02]);
  return {
    latencyMs: random.pick([0.5, 2, 10]),
    slowMs,
    slow: rate() * 3,
    loseRequest: rate() / 2,
    loseReply: rate() / 2,
    resend: rate() * 2,
    duplicate: rate() * 3,
    failName: rate(),
    loseMessage: rate() * 5,
    reorderMessage: rate(),
  };
}

/** Strikes at random for `forMs`, then heals the network. Resolves once every fault has ended. */
export async function injectFaults(world: World, plan: FaultPlan): Promise<void> {
  const { random, server } = world;
  const end = world.now + plan.forMs;
  const snapshots = [server.snapshot()];
  let calmAt = end;
  while (world.now < end) {
    await world.sleep(Math.min(random.next() * 2 * plan.everyMs, end - world.now + 0.001));
    if (plan.kinds.length === 0 || world.now >= end) continue;
    const ms = Math.ceil(plan.longestMs * random.next() ** 2);
    const fault = strike(world, random.pick(plan.kinds), ms, random.pick(snapshots.slice(-3)));
    snapshots.push(server.snapshot());
    if (!fault) continue;
    calmAt = Math.max(calmAt, world.now + ms);
    world.trace('FAULT', fault.kind, fault.ms, fault.process?.name ?? fault.name ?? '');
    plan.onFault?.(fault);
  }
  const { latencyMs, slowMs } = world.network;
  world.network = { ...healthyNetwork, latencyMs };
  await world.sleep(calmAt - world.now + 2 * slowMs + 1);
}

function strike(world: World, kind: FaultKind, ms: number, snapshot: Snapshot): Fault | undefined {
  const { random, server, shards, processes } = world;
  const mode = random.pick<CutMode>(['refuse', 'drop', 'queue']);
  if (kind === 'eviction') {
    const name = random.pick([...server.records].filter(([, { durable }]) => !durable))?.[0];
    return server.records.delete(name) ? { kind, ms: 0, name } : undefined;
  }
  if (kind === 'outage') for (const { link } of processes) link.cut(ms, mode);
  else if (kind === 'flush') server.flush();
  else if (kind === 'restart') server.restart(snapshot);
  else if (kind === 'lost member list') server.loseMemberLists();
  else if (kind === 'silent shard')
    shards.silence(random.int(0, world.variant.shards - 1), ms, mode === 'drop');
  else if (kind === 'reshard') shards.reshard();
  else {
    const process = random.pick(processes.filter(({ crashed, paused }) => !crashed && !paused));
    if (!process) return undefined;
    if (kind === 'wall step') {
      const stepMs = random.pick([-1, 1]) * random.pick([ms, 3_600_000]);
      process.stepWallClock(stepMs);
      return { kind, ms: stepMs, process };
    }
    if (kind === 'pause') process.pause(ms);
    else if (kind === 'suspend') process.suspend(ms);
    else if (kind === 'crash') process.crash();
    else if (kind === 'cut') process.link.cut(ms, mode);
    else process.link.deafen(ms);
    return { kind, ms, process };
  }
  return { kind, ms };
}
