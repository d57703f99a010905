import { parseRecord } from '../../src/expiring/record.ts';
import {
  badNetwork,
  injectFaults,
  type Product,
  type Scenario,
  SHARD_FAULTS,
  type World,
} from './harness/index.ts';

interface Conditions {
  clock: 'store' | 'client';
  ttlMs: number;
  /** The longest delay of a request, a resend or a duplicate. */
  slowMs: number;
  shards?: number;
}

const FOR_MS = 4000;

/** Four processes on a network that often repeats requests. `act` is called over and over in each. */
async function underFaults(world: World, product: Product, conditions: Conditions, act) {
  const { clock, ttlMs, slowMs, shards = 1 } = conditions;
  const { random } = world;
  world.variant = { ...world.variant, clock, shards, atomicBatches: random.chance(0.5) };
  world.network = { ...badNetwork(world, slowMs), resend: 0.1, duplicate: 0.1 };
  const storeTimeoutMs = random.pick([500, 2 * slowMs]);
  const work = async () => {
    const process = world.spawn(clock === 'store' ? world.badClock() : { skewMs: random.int(-6e4, 6e4) });
    const map = new product.ExpiringMap(
      process.options({ prefix: 's', ttlMs, storeTimeoutMs, onError() {} }),
    );
    const caller = async () => {
      while (world.now < FOR_MS) {
        await act(map).catch((error) => error instanceof product.StoreError || Promise.reject(error));
        await process.sleep(random.next() * 150);
      }
    };
    await Promise.all([caller(), caller(), caller()]);
    await map.close();
  };
  const kinds = ['pause', 'suspend', 'cut', 'outage', ...(shards > 1 ? SHARD_FAULTS : [])] as const;
  const workers = [work(), work(), work(), work()];
  await Promise.all([
    ...workers,
    injectFaults(world, { kinds, forMs: FOR_MS, everyMs: 800, longestMs: 500 }),
  ]);
  await world.sleep(3 * slowMs + 2 * storeTimeoutMs);
  for (const process of world.processes) world.checkNothingLeft(process);
}

const CALLS_PER_KEY = 24;
const digitOf = (count: number, place: number) => Math.floor(count / 4 ** place) % 4;

/** Each call adds its own power of four, so that a count shows how often each call went into it. */
export function counting(conditions: Conditions): Scenario {
  return (world, product) => {
    const windowOf = new Map<string, number>();
    const answered: { key: number; place: number }[] = [];
    world.server.onChange = (name, record) => {
      const { entry } = record && name.includes(':x#') ? parseRecord(record) : {};
      for (let place = 0; entry && place < CALLS_PER_KEY; place++) {
        const [call, digit] = [`${name.split('#')[1]}/${place}`, digitOf(Number(entry.payload), place)];
        if (digit === 0) continue;
        if (digit > 1 || (windowOf.get(call) ?? entry.deadline) !== entry.deadline) {
          world.fail('no count doubled', `call ${call}`);
        }
        windowOf.set(call, entry.deadline);
      }
    };
    let calls = 0;
    return underFaults(world, product, conditions, async (map) => {
      const [key, place] = [Math.floor(calls / CALLS_PER_KEY), calls++ % CALLS_PER_KEY];
      const earlier = answered.filter((call) => call.key === key);
      const { count } = await map.increment(String(key), { by: 4 ** place });
      const window = windowOf.get(`${key}/${place}`);
      if (window === undefined) world.fail('no count lost', `call ${key}/${place} never reached the store`);
      for (const other of [...earlier, { place }]) {
        const isDue = conditions.ttlMs > 1e6 || windowOf.get(`${key}/${other.place}`) === window;
        if (isDue && !digitOf(count, other.place)) world.fail('no count lost', `call ${key}/${other.place}`);
      }
      answered.push({ key, place });
    });
  };
}

/** Codes are issued and taken. One that has been taken, or issued again by a stray copy, stays taken. */
export function codes(conditions: Conditions): Scenario {
  return (world, product) => {
    const taken = new Set<number>();
    const stored = new Map<string, string | undefined>();
    const everStored = new Set<string>();
    world.server.onChange = (name, record) => {
      const code = record && name.includes(':x#') ? parseRecord(record).entry?.payload : undefined;
      if (code && code !== stored.get(name) && everStored.has(code))
        world.fail('one winner', `${code} is back`);
      stored.set(name, code);
      if (code) everStored.add(code);
    };
    let issued = 0;
    return underFaults(world, product, conditions, async (map) => {
      const key = String(Math.floor(issued / 3));
      if (world.random.chance(0.3)) return map[world.random.pick(['set', 'add'])](key, ++issued);
      const code = await map.take(key, world.random.chance(0.5) ? { ifEquals: issued } : {});
      if (taken.has(code)) world.fail('one winner', `${code} was taken twice`);
      if (code !== undefined) taken.add(code);
    });
  };
}

/** Each login is set once and then touched. Once it has been seen to be over, nobody sees it again. */
export function logins(conditions: Conditions): Scenario {
  return (world, product) => {
    const states = new Map<string, 'starting' | 'open' | 'over'>();
    return underFaults(world, product, conditions, async (map) => {
      const key = String(Math.floor(world.now / 400));
      const before = states.get(key);
      if (before === undefined) {
        states.set(key, 'starting');
        await map.set(key, 'user');
        return states.set(key, 'open');
      }
      const method = world.random.chance(0.03) ? 'delete' : world.random.pick(['get', 'touch']);
      const found = await map[method](key);
      if (found && before === 'over') world.fail('an ended record stays ended', `${method} of ${key}`);
      if (before === 'open' && (!found || method === 'delete')) states.set(key, 'over');
    });
  };
}

/** Near writers keep a key busy without a gap. One that is ten times as far away must get through. */
export const distantWriter: Scenario = async (world, product) => {
  const open = (process) => new product.ExpiringMap(process.options({ prefix: 's', ttlMs: 3_600_000 }));
  const far = world.spawn();
  far.link.holdRequestMs = () => 20;
  let busy = true;
  const hog = async (map) => {
    while (busy) await map.increment('hot');
  };
  const hogs = Array.from({ length: world.random.int(1, 3) }, () => hog(open(world.spawn())));
  const map = open(far);
  for (let call = 0; call < 5; call++) {
    await map.increment('hot').catch((error) => world.fail('nobody starves', error.message));
  }
  busy = false;
  await Promise.all(hogs);
};

/** More writers than a record has room for receipts. On a healthy network none of them is rejected. */
export function fleet(clock: Conditions['clock']): Scenario {
  return async (world, product) => {
    world.variant = { ...world.variant, clock };
    const maps = Array.from(
      { length: 150 },
      () => new product.ExpiringMap(world.spawn().options({ prefix: 's', ttlMs: 3_600_000 })),
    );
    await Promise.all(
      maps.map(async (map) => {
        await map.get('other');
        await world.sleep(world.random.next() * 2000);
        await map.increment('hot');
      }),
    );
    const count = await maps[0].get('hot');
    if (count !== maps.length) world.fail('no count lost', `${count} of ${maps.length}`);
  };
}
