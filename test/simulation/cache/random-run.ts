import {
  badNetwork,
  type FaultKind,
  injectFaults,
  PROCESS_FAULTS,
  type Scenario,
  SERVER_FAULTS,
  SHARD_FAULTS,
  type World,
} from '../harness/index.ts';
import { Deployment, type Setup } from './deployment.ts';
import { type Habits, work } from './workload.ts';

const RUN_MS = 5000;

/** What a run is sure to have. All else is drawn from the seed. */
export interface Focus {
  readonly healthy?: boolean;
  readonly faults?: readonly FaultKind[];
  readonly store?: 'redis' | 'no bus' | 'client clock' | 'skewed client clock';
  readonly variant?: Partial<World['variant']>;
  readonly options?: Record<string, unknown>;
  readonly habits?: Partial<Habits>;
  /** Loaders read a lagging replica, guarded by `replicaLagMs` or by version floors alone. */
  readonly replica?: 'none' | 'told' | 'versioned';
}

const versionOf = (row) => row.version;

/** Several processes read and change a few keys at random, under random options and faults. */
export function randomRun(focus: Focus = {}): Scenario {
  return async (world, product) => {
    const { random } = world;
    const store = focus.store ?? 'redis';
    const setup = drawSetup(world, focus, store);
    const habits = { ...drawHabits(world, setup), ...focus.habits };
    const deployment = new Deployment(world, product, setup);
    const exactClocks = store === 'client clock';
    const startOne = () => {
      if (world.now >= RUN_MS) return;
      const client = deployment.start(drawOwnOptions(world, setup), exactClocks ? {} : world.badClock());
      for (let i = 0; i < habits.workers; i++) void work(deployment, client, habits, RUN_MS);
    };
    for (let count = random.int(2, 4); count > 0; count--) startOne();
    if (!setup.healthy && random.chance(0.3)) {
      const [leaver] = deployment.clients;
      void leaver.process.sleep(random.next() * RUN_MS).then(() => void [leaver.close(), startOne()]);
    }
    await injectFaults(world, {
      kinds: setup.healthy ? [] : (focus.faults ?? drawFaults(world, exactClocks)),
      forMs: RUN_MS,
      everyMs: random.pick([150, 500]),
      longestMs: random.pick([300, 2500]),
      onFault(fault) {
        deployment.noteFault(fault);
        if (fault.kind === 'crash') startOne();
      },
    });
    await deployment.finish();
  };
}

function drawSetup(world: World, focus: Focus, store: Focus['store']): Setup {
  const { random } = world;
  const { healthy = false } = focus;
  const skewed = store === 'skewed client clock';
  world.variant = {
    ...world.variant,
    bus: store === 'redis',
    scan: store === 'redis' || random.chance(0.5),
    clock: store.endsWith('client clock') ? 'client' : 'store',
    atomicBatches: random.chance(0.5),
    unwatched: random.chance(0.7),
    maxBatch: random.pick([2, 128, 128]),
    ...focus.variant,
  };
  if (!healthy && random.chance(0.8)) world.network = badNetwork(world, random.pick([300, 2000]));
  // Markers end by the clients' clocks there, so they protect nothing when those are an hour apart.
  const replica = focus.replica ?? (skewed ? 'none' : random.pick(['none', 'none', 'told', 'versioned']));
  const sometimes = (options) => (random.chance(0.3) ? options : {});
  const options = {
    ttlMs: random.pick([300, 1500, 60_000]),
    storeTimeoutMs: random.pick([150, 1000]),
    ...random.pick([{}, { leaseMs: 250 }, { leaseMs: 250, maxLoadMs: 900 }]),
    ...sometimes({ jitterMs: random.pick([0, 200]) }),
    ...sometimes({ waitMs: 400 }),
    ...sometimes({ staleMs: random.pick([60, 1000]) }),
    ...sometimes({ graceMs: random.pick([200, 5000]) }),
    ...sometimes({ minLoadIntervalMs: random.pick([50, 300]) }),
    ...sometimes({ maxConcurrentLoads: random.int(1, 3) }),
    ...sometimes(store === 'redis' && { memory: true }),
    ...(replica === 'versioned' ? { versionOf } : sometimes(!skewed && { versionOf })),
    ...(replica === 'told' && { replicaLagMs: 400 }),
    ...focus.options,
  };
  return {
    options,
    healthy,
    replicaBehindMs: replica === 'none' ? 0 : 395,
    longestWorkMs: random.pick([30, 30, 300, 1200]),
    clockSpreadMs: skewed ? 1e9 : 0,
  };
}

/** The options in which processes on one prefix may differ. */
function drawOwnOptions({ random }: World, { options, healthy }: Setup) {
  return {
    ...(options.memory && { memory: random.pick([true, true, true, { maxEntries: 2 }, { maxEntries: 0 }]) }),
    ...(random.chance(0.2) && { staleMs: 0 }),
    ...(!healthy && random.chance(0.05) && { shape: 'next' }),
  };
}

function drawHabits({ random }: World, { options, replicaBehindMs }: Setup): Habits {
  const some = (items) => items.filter(() => random.chance(0.6));
  const versioned = options.versionOf ? ['invalidate version', 'set'] : [];
  const floorsOnly = replicaBehindMs > 0 && !options.replicaLagMs;
  const tags = random.pick([[], ['named'], ['found'], ['named', 'found']]);
  const unversioned = [
    'invalidate',
    'write',
    'clear',
    'command',
    ...(tags.length > 0 ? ['tags', 'tags'] : []),
  ];
  const changes = floorsOnly ? versioned : some([...unversioned, ...versioned, ...versioned]);
  return {
    workers: random.int(1, 3),
    thinkMs: random.pick([40, 150]),
    changeShare: random.pick([0.02, 0.1, 0.3]),
    troubleShare: random.pick([0, 0.1]),
    changes: changes.length > 0 ? changes : ['invalidate'],
    tags,
  };
}

function drawFaults({ random, variant }: World, exactClocks: boolean): FaultKind[] {
  // A sleep that a step of the wall clock hides is invisible to the process: a run has one or the other.
  const without = exactClocks || random.chance(0.5) ? 'wall step' : 'suspend';
  const drawn = [...PROCESS_FAULTS, ...SERVER_FAULTS].filter(
    (kind) => kind !== without && random.chance(0.35),
  );
  return variant.shards > 1 ? [...drawn, ...SHARD_FAULTS] : drawn;
}
