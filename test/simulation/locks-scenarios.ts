import type { Locks } from '../../src/index.ts';
import {
  badNetwork,
  type FaultKind,
  injectFaults,
  type Product,
  type Scenario,
  SHARD_FAULTS,
  type SimulatedProcess,
  type World,
} from './harness/index.ts';
import { Ledger } from './locks-ledger.ts';

const LEASE_MS = 400;
const STORM_MS = 6000;
const EXPECTED_CODES = ['LOCK_BUSY', 'LEASE_LOST', 'STORE_UNAVAILABLE', 'STORE_TIMEOUT', 'CLOSED'];
const failedWork = new Error('the work failed');
const cancelled = new Error('the caller gave up');

export interface Conditions {
  readonly clock: 'store' | 'client';
  /** Flushes, and restarts from old snapshots. Needs the store's clock. */
  readonly losesData?: boolean;
  /** The store's clock steps back. Not together with data loss. */
  readonly clockStepsBack?: boolean;
  readonly sharded?: boolean;
}

interface Member {
  readonly process: SimulatedProcess;
  readonly locks: Locks;
}

/** Three processes in a storm of faults. A crashed one is replaced. */
class Fleet {
  readonly ledger: Ledger;
  isCalm = false;
  readonly #world: World;
  readonly #product: Product;
  readonly #members: Member[] = [];

  constructor(world: World, product: Product) {
    this.#world = world;
    this.#product = product;
    this.ledger = new Ledger(world);
  }

  get living(): Member[] {
    return this.#members.filter(({ process }) => !process.crashed);
  }

  async storm(conditions: Conditions, start: (member: Member) => void, goodWallClocks = false) {
    const world = this.#world;
    const { random } = world;
    Object.assign(world.variant, {
      clock: conditions.clock,
      bus: conditions.clock === 'store' && random.chance(0.7),
      atomicBatches: random.chance(0.5),
      shards: conditions.sharded ? 3 : 1,
    });
    world.network = badNetwork(world, 1200);
    const spawn = () => {
      const clock = goodWallClocks ? {} : { ...world.badClock(), drift: random.pick([-0.03, 0, 0.03]) };
      const process = world.spawn(clock);
      const storeTimeoutMs = random.pick([100, 1000]);
      const onError = (error) => this.tolerate(error);
      const options = process.options({ prefix: 's', leaseMs: LEASE_MS, storeTimeoutMs, onError });
      const member = { process, locks: new this.#product.Locks(options) };
      this.#members.push(member);
      start(member);
    };
    for (let i = 0; i < 3; i++) spawn();
    // A machine whose wall clock is set back and which then sleeps has no clock left that knows the time.
    const clockFault = goodWallClocks || random.chance(0.5) ? 'suspend' : 'wall step';
    const kinds: FaultKind[] = ['pause', 'crash', 'cut', 'deafness', 'outage', 'eviction', clockFault];
    if (conditions.sharded) kinds.push(...SHARD_FAULTS);
    await injectFaults(world, {
      kinds: conditions.losesData ? [...kinds, 'flush', 'restart'] : kinds,
      forMs: STORM_MS,
      everyMs: 400,
      longestMs: 3 * LEASE_MS,
      onFault: (fault) => {
        this.ledger.note(fault);
        if (fault.kind === 'crash') spawn();
        if (conditions.clockStepsBack) world.server.stepClock(-random.int(0, 800));
      },
    });
    await world.sleep(1500);
    this.isCalm = true;
  }

  tolerate(error): void {
    if (error === failedWork || error === cancelled || EXPECTED_CODES.includes(error?.code)) return;
    this.#world.fail('known errors', String(error?.stack));
  }

  /** Repeats `step` with pauses, for as long as the storm lasts. */
  async repeat(process: SimulatedProcess, step: () => Promise<unknown>): Promise<void> {
    const { random } = this.#world;
    while (this.#world.now < STORM_MS + 500) {
      await step().catch((error) => this.tolerate(error));
      await process.sleep(random.pick([1, 30, 300]) * random.next());
    }
  }

  async finish(): Promise<void> {
    await Promise.all(this.living.map(({ locks }) => locks.close()));
    await this.#world.sleep(1500);
    for (const { process } of this.living) this.#world.checkNothingLeft(process);
    this.ledger.check();
    if (this.ledger.tenures.length === 0) this.#world.fail('progress', 'no lock was ever granted');
  }
}

const holdMs = ({ random }: World) => random.pick([0, 5, 100, 3 * LEASE_MS]) * random.next();

export function locking(conditions: Conditions): Scenario {
  return async (world, product) => {
    const { random } = world;
    const fleet = new Fleet(world, product);
    async function step({ process, locks }: Member) {
      const name = random.pick(['a', 'a', 'b']);
      const askedAt = world.now;
      const work = (lease) => fleet.ledger.work(process, lease, askedAt, holdMs(world));
      const stop = new AbortController();
      if (random.chance(0.2)) void process.sleep(random.next() * 30).then(() => stop.abort(cancelled));
      const options = { leaseMs: random.pick([LEASE_MS / 2, LEASE_MS]), signal: stop.signal };
      if (random.chance(0.6))
        return locks.withLock(name, work, { ...options, waitMs: random.pick([0, 50, 2000]) });
      // Two tries in one tick travel together.
      const tries = [1, 2].map(async () => {
        await using lease = await locks.tryAcquire(name, options);
        if (lease) await work(lease);
      });
      for (const each of await Promise.allSettled(tries)) if ('reason' in each) fleet.tolerate(each.reason);
    }
    await fleet.storm(conditions, (member) => {
      for (let i = 0; i < 2; i++) void fleet.repeat(member.process, () => step(member));
    });
    for (const { process, locks } of fleet.living) {
      const askedAt = world.now;
      await locks
        .withLock('a', (lease) => fleet.ledger.work(process, lease, askedAt, LEASE_MS), { waitMs: 5000 })
        .catch((error) => world.fail('progress', `${process.name} after the faults: ${error}`));
    }
    await fleet.finish();
  };
}

export function runningOnce(conditions: Conditions): Scenario {
  const keepMs = 1500;
  return async (world, product) => {
    const fleet = new Fleet(world, product);
    const runs: { startedAt: number; finishedAt?: number; confirmed?: boolean }[] = [];
    async function step({ process, locks }: Member) {
      const askedAt = world.now;
      const work = async (lease) => {
        const run: (typeof runs)[0] = { startedAt: world.now };
        runs.push(run);
        if (!(await fleet.ledger.work(process, lease, askedAt, holdMs(world)))) return run;
        if (!fleet.isCalm && world.random.chance(0.3)) throw failedWork;
        run.finishedAt = world.now;
        return run;
      };
      const { ran, value } = await locks.once('job', work, { keepMs, waitMs: 5000 });
      if (ran) value.confirmed = true;
      else if (!runs.some(({ finishedAt }) => finishedAt !== undefined)) {
        world.fail('skips only after a success', `${process.name} at ${world.now}`);
      }
    }
    // Without a store clock, the clients' clocks measure keepMs.
    const start = (member: Member) => void fleet.repeat(member.process, () => step(member));
    await fleet.storm(conditions, start, conditions.clock === 'client');
    await world.sleep(2 * keepMs);
    const before = runs.length;
    await Promise.all(fleet.living.map(step));
    if (runs.length !== before + 1) world.fail('runs once', `${runs.length - before} runs after the faults`);
    for (const { finishedAt = 0, startedAt } of runs.filter((run) => run.confirmed)) {
      const again = runs.find((run) => run.startedAt > startedAt && run.startedAt < finishedAt + keepMs - 1);
      if (again) world.fail('runs once', `succeeded at ${finishedAt}, and ran again at ${again.startedAt}`);
    }
    await fleet.finish();
  };
}

export function leading(conditions: Conditions): Scenario {
  return async (world, product) => {
    const fleet = new Fleet(world, product);
    const stops = new Map<SimulatedProcess, AbortController>();
    await fleet.storm(conditions, ({ process, locks }) => {
      const stop = new AbortController();
      stops.set(process, stop);
      let askedAt = world.now;
      const work = async (lease) => {
        await fleet.ledger.work(process, lease, askedAt, Infinity);
        askedAt = world.now;
      };
      void locks.lead('leader', work, { signal: stop.signal }).then(() => {
        if (!stop.signal.aborted) world.fail('progress', `${process.name} stopped campaigning`);
      });
    });
    // Each dead candidate's place in the queue costs one reservation, until it has run out.
    await world.sleep(10_000);
    for (const _ of fleet.living) {
      const leaders = fleet.ledger.tenures.filter(({ endedAt }) => endedAt === Infinity);
      if (leaders.length !== 1) world.fail('progress', `${leaders.length} leaders at ${world.now}`);
      stops.get(leaders[0]?.process)?.abort(cancelled);
      await world.sleep(LEASE_MS * 0.7);
    }
    await fleet.finish();
  };
}

/** A holder with a slow clock and late replies is cut off, while a contender with a fast clock stands by. */
export function closeCall(clock: Conditions['clock']): Scenario {
  return async (world, { Locks }) => {
    const { random } = world;
    world.variant.clock = clock;
    world.network.latencyMs = 0.5;
    const ledger = new Ledger(world);
    const [holder, contender] = [-0.03, 0.03].map((drift) => world.spawn({ ...world.badClock(), drift }));
    const replyMs = random.pick([0, LEASE_MS / 4]);
    holder.link.holdReplyMs = () => replyMs;
    const holding = [holder, contender].map(async (process, index) => {
      const locks = new Locks(process.options({ prefix: 's', leaseMs: LEASE_MS, pollMs: 5, onError() {} }));
      await process.sleep(index * 5);
      const work = (lease) => ledger.work(process, lease, 0, 5 * LEASE_MS, random.pick([25, 3 * LEASE_MS]));
      await locks
        .withLock('a', work)
        .catch((error) => process === contender && world.fail('progress', error));
    });
    await world.sleep(random.int(5, LEASE_MS));
    holder.link.cut(10 * LEASE_MS, 'drop');
    await Promise.all(holding);
    ledger.check();
  };
}

/** Eight instances ask for one lock without a break, on a healthy network. */
export const crowd: Scenario = async (world, { Locks }) => {
  world.variant.bus = world.random.chance(0.5);
  world.network.latencyMs = 0.5;
  const ledger = new Ledger(world);
  const instances = Array.from({ length: 8 }, async () => {
    const process = world.spawn(world.badClock());
    const locks = new Locks(process.options({ prefix: 's' }));
    while (world.now < 500) {
      const [askedAt, before] = [world.now, ledger.tenures.length];
      await locks.withLock('a', (lease) => ledger.work(process, lease, askedAt, 2));
      const passedBy = ledger.tenures.length - before;
      if (passedBy > 24) world.fail('none starves', `${process.name} waited through ${passedBy} grants`);
    }
    await locks.close();
  });
  await Promise.all(instances);
  ledger.check();
};

/** One process takes the lock again and again, faster than a distant one can answer what it sees. */
export const distantWaiter: Scenario = async (world, { Locks }) => {
  world.network.latencyMs = 0.5;
  const processes = [world.spawn(), world.spawn()];
  const [near, far] = processes.map((process) => new Locks(process.options({ prefix: 's' })));
  processes[1].link.holdRequestMs = () => 20;
  const hogging = (async () => {
    while (world.now < 1000) await near.withLock('a', () => processes[0].sleep(5));
  })();
  await world.sleep(10);
  await far.withLock('a', () => {}, { waitMs: 800 }).catch((error) => world.fail('none starves', `${error}`));
  await hogging;
};

/** Many names are used once, some by a process that crashes with a waiter behind it. */
export const manyNames: Scenario = async (world, { Locks }) => {
  const processes = [world.spawn(), world.spawn()];
  const [a, b] = processes.map((process) => new Locks(process.options({ prefix: 's' })));
  const names = Array.from({ length: 10_000 }, (_, i) => `${i}`);
  const fences = await Promise.all(names.map((name) => a.withLock(name, ({ fence }) => fence)));
  for (const name of names.slice(-10)) void a.acquire(name).then(() => b.acquire(name));
  await world.sleep(100);
  for (const process of processes) process.crash();
  await world.sleep(41_000);
  const left = [...world.server.records.values()].filter(({ expiresAt }) => expiresAt > world.server.now);
  if (left.length > 0) world.fail('bounded storage', `${left.length} records are left`);
  const { fence } = await new Locks(world.spawn().options({ prefix: 's' })).acquire(names[0]);
  if (fence <= fences[0]) world.fail('rising fence', `${fence} after ${fences[0]}`);
};

/** Replies are lost and requests sent again, but nothing is slow: no lease may be reported lost. */
export const resends: Scenario = async (world, { Locks }) => {
  world.network = { ...world.network, resend: 0.2, duplicate: 0.2, slowMs: 40 };
  const instances = [1, 2, 3].map(async () => {
    const process = world.spawn();
    const locks = new Locks(process.options({ prefix: 's', waitMs: 5000 }));
    for (let i = 0; i < 15; i++) {
      await locks
        .withLock('a', () => process.sleep(3))
        .catch((error) => world.fail('no false alarm', `${error}`));
    }
  });
  await Promise.all(instances);
};
