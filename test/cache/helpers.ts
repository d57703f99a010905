import { onTestFinished } from 'vitest';
import { LeaseCache, type LeaseCacheOptions, memoryStore, type Store } from '../../src/index.ts';
import { gate } from '../support/gate.ts';
import { uniquePrefix } from '../support/stores.ts';
import { until } from '../support/until.ts';

export type Options = Partial<LeaseCacheOptions>;
export type TestCache = LeaseCache & { errors: { code: string; option?: string; message: string }[] };

/** Deadlines that a busy machine does not trip. */
const patient = { ttlMs: 60_000, storeTimeoutMs: 10_000, leaseMs: 20_000, maxLoadMs: 60_000, pollMs: 10 };

/** A cache that is closed after the test, and keeps what it reports. */
export function cacheOn(store: Store, options: Options = {}): TestCache {
  const errors = [];
  const cache = new LeaseCache({
    store,
    prefix: 'p',
    ...patient,
    onError: (error) => errors.push(error),
    ...options,
  });
  onTestFinished(() => cache.close());
  return Object.assign(cache, { errors });
}

/** Instances on one new prefix, each with its own connection. */
export async function instances(context: { open(): Promise<Store> }, ...each: Options[]) {
  const prefix = uniquePrefix();
  const stores = await Promise.all(each.map(() => context.open()));
  return stores.map((store, index) => cacheOn(store, { prefix, ...each[index] }));
}

export const pair = (context: { open(): Promise<Store> }, options: Options = {}) =>
  instances(context, options, options);

/** Stands where `describeStores` gives a context, for rules that no store can affect. */
export function inProcess() {
  const store = memoryStore();
  return { store, open: async () => store };
}

/** A loader that has read its value, and returns it once the test opens the gate. */
export function held<T>(value: T) {
  const { wait, open, reached } = gate();
  let calls = 0;
  const load = async () => {
    calls++;
    await wait();
    return value;
  };
  return { load, open, reached, calls: () => calls };
}

export function never(): never {
  throw new Error('This loader should not have run.');
}

/** The real store, with `around` deciding when each read or swap goes out and when its reply comes back. */
export function intercepted(
  store: Store,
  around: (method: string, args: unknown[], send: () => Promise<unknown>) => unknown,
): Store {
  return new Proxy(store, {
    get(target, method: string) {
      const member = target[method];
      if (typeof member !== 'function') return member;
      return async (...args) => around(method, args, () => member.apply(target, args));
    },
  });
}

/** The real store, with a count of the replies that it has given to reads. */
export function counted(store: Store) {
  const counts = { read: 0, swap: 0, scan: 0 };
  const wrapped = intercepted(store, async (method, _, send) => {
    const reply = await send();
    counts[method]++;
    return reply;
  });
  return { store: wrapped, counts };
}

/** Resolves once `count` more reads have been answered, so that a reader is known to have looked. */
export function afterReads(counts: { read: number }, count = 1) {
  const goal = counts.read + count;
  return until('the store to be read', () => counts.read >= goal);
}

/** The real store, failing while `down` is set. */
export function switchable(store: Store) {
  const state = { down: false };
  return {
    state,
    store: intercepted(store, (_, __, send) => (state.down ? Promise.reject(new Error('down')) : send())),
  };
}

/** Reads until the value comes from the memory tier. */
export function warm(cache: LeaseCache, key: string, value: unknown, options = {}) {
  return until(
    `${key} to be in memory`,
    async () => (await cache.read(key, () => value, options)).source === 'memory',
  );
}
