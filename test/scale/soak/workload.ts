import { setTimeout as sleep } from 'node:timers/promises';
import { ExpiringMap, LeaseCache, type LeaseKitError, Locks, type Store } from '../../../src/index.ts';
import type { Random } from '../../support/seed.ts';

/** Where two instances meet: a connection each, or one in-process store. */
export type Places = [Place, Place];
// biome-ignore lint/suspicious/noExplicitAny: any supported client
type Place = { connection: any } | { store: Store };

const TTL_MS = 10_000;
const HOT_KEYS = 200;
/** A member list outlives its caches by an hour, so short-lived caches take turns with a few prefixes. */
const PASSING_PREFIXES = 8;
const PLANNED = new Error('a planned failure');

const row = (key: string, version = 1) => ({ key, version, at: new Date(0), text: 'x'.repeat(100) });
type Row = ReturnType<typeof row>;
const load = async ({ key }: { key: string }) => row(key);
const loadSlowly = ({ key }: { key: string }) => sleep(15, row(key));
const loadMany = async (keys: readonly string[]) => new Map(keys.map((key) => [key, row(key)]));

function check(key: string, value: Row | undefined) {
  if (value?.key !== key) throw new Error(`Asked for ${key}, and got ${value?.key}`);
}

async function failsAsPlanned(call: Promise<unknown>) {
  const outcome = await call.catch((error) => error);
  if (outcome !== PLANNED) throw new Error('A call did not fail as planned', { cause: outcome });
}

/** Two long-lived instances of everything, and the steps that use them. */
export class Workload {
  readonly #random: Random;
  readonly #places;
  readonly #plain;
  readonly #tiered;
  readonly #versioned;
  readonly #locks;
  readonly #maps;
  /** Every call that takes a signal but is not aborted gets this one, as with a server's shutdown signal. */
  readonly #shutdown = new AbortController();
  readonly #leaders;
  readonly #deck: (() => Promise<unknown>)[];
  #serial = 0;

  constructor(places: Places, random: Random, onError: (error: LeaseKitError) => void) {
    this.#random = random;
    this.#places = places.map((place) => ({ ...place, onError }));
    const caches = (prefix: string, options: object) =>
      this.#places.map((place) => new LeaseCache({ ...place, prefix, ttlMs: TTL_MS, ...options }));
    this.#plain = caches('plain', {});
    this.#tiered = caches('tiered', { memory: { maxEntries: 1000 } });
    this.#versioned = caches('versioned', {
      versionOf: (value: Row) => value.version,
      staleMs: 500,
      graceMs: 2000,
      replicaLagMs: 1000,
      maxConcurrentLoads: 50,
    });
    this.#locks = this.#places.map((place) => new Locks({ ...place, prefix: 'locks' }));
    this.#maps = this.#places.map((place) => new ExpiringMap({ ...place, prefix: 'map', ttlMs: TTL_MS }));
    this.#leaders = this.#locks.map((locks) => this.#campaign(locks));
    this.#deck = [...this.#reads(), ...this.#changes(), ...this.#mishaps(), ...this.#others()].flatMap(
      ([weight, step]) => new Array(weight).fill(step),
    );
  }

  /** Fills the maps' bounded memory of recent records, whose slow filling would look like a leak. */
  async prime() {
    for (let page = 0; page < 100; page++) {
      const keys = Array.from({ length: 100 }, this.#fresh);
      await Promise.all(this.#maps.flatMap((map) => keys.map((key) => map.set(key, row(key)))));
    }
  }

  step(): Promise<unknown> {
    return this.#random.pick(this.#deck)();
  }

  async close() {
    this.#shutdown.abort();
    await Promise.all(this.#leaders);
    const all = [this.#plain, this.#tiered, this.#versioned, this.#locks, this.#maps].flat();
    await Promise.all(all.map((instance) => instance.close()));
  }

  #fresh = () => `new:${this.#serial++}`;
  #hot = () => `hot:${this.#random.int(1, HOT_KEYS)}`;
  #group = () => `group:${this.#random.int(1, 20)}`;
  #anyCache = () => this.#random.pick(this.#random.pick([this.#plain, this.#tiered, this.#versioned]));

  async #get(cache: LeaseCache, key: string, tags?: string[], loader = load) {
    check(key, await cache.get(key, loader, { tags, signal: this.#shutdown.signal }));
  }

  #reads(): Steps {
    const { pick } = this.#random;
    const getMany = async () => {
      const keys = [this.#hot(), this.#hot(), this.#fresh(), this.#fresh(), this.#fresh()];
      const options = this.#random.chance(0.5) ? { tags: (key: string) => [`of:${key}`] } : {};
      const values = await this.#anyCache().getMany(keys, loadMany, options);
      for (const [index, key] of keys.entries()) check(key, values[index]);
    };
    const intoMemory = async () => {
      const [cache, key] = [pick(this.#tiered), this.#fresh()];
      for (let read = 0; read < 3; read++) await this.#get(cache, key);
    };
    const herd = () => {
      const key = this.#fresh();
      return Promise.all([0, 0, 1, 1].map((side) => this.#get(this.#plain[side], key, [], loadSlowly)));
    };
    return [
      [40, () => this.#get(this.#anyCache(), this.#hot())],
      [20, () => this.#get(this.#anyCache(), this.#fresh())],
      [10, () => this.#get(this.#anyCache(), this.#fresh(), [this.#group(), this.#fresh()])],
      [6, getMany],
      [10, intoMemory],
      [4, herd],
    ];
  }

  #changes(): Steps {
    const { pick } = this.#random;
    const write = () => this.#anyCache().write(this.#hot(), ({ add }) => add(this.#fresh()));
    const set = (key: string) => pick(this.#versioned).set(key, row(key));
    return [
      [12, () => this.#anyCache().invalidate([this.#hot(), this.#fresh()])],
      [4, () => this.#anyCache().invalidateTags([this.#group(), this.#fresh()])],
      [6, write],
      [6, () => set(this.#fresh())],
    ];
  }

  #mishaps(): Steps {
    const fail = () => Promise.reject(PLANNED);
    /** Aborts a loader's caller, or a waiter in the other instance, while the load runs. */
    const abort = async () => {
      const [key, controller] = [this.#fresh(), new AbortController()];
      const { signal } = controller;
      const loader = async () => {
        await sleep(5);
        controller.abort(PLANNED);
        return row(key);
      };
      await Promise.all([
        failsAsPlanned(this.#random.pick(this.#plain).get(key, loader, { signal })),
        this.#get(this.#plain[0], key, [], loader),
      ]);
    };
    const abortLockWait = async () => {
      const [name, controller] = [this.#fresh(), new AbortController()];
      const lease = await this.#locks[0].acquire(name);
      setTimeout(() => controller.abort(PLANNED), 10);
      await failsAsPlanned(this.#locks[1].acquire(name, { signal: controller.signal }));
      await lease.release();
    };
    return [
      [4, () => failsAsPlanned(this.#anyCache().get(this.#fresh(), fail))],
      [1, () => failsAsPlanned(this.#anyCache().write(this.#fresh(), fail))],
      [1, () => failsAsPlanned(this.#locks[0].withLock(this.#fresh(), fail))],
      [4, abort],
      [1, abortLockWait],
    ];
  }

  #others(): Steps {
    const { pick } = this.#random;
    const { signal } = this.#shutdown;
    const onBothSides = (call: (locks: Locks, name: string) => Promise<unknown>) => () => {
      const name = this.#fresh();
      return Promise.all(this.#locks.map((locks) => call(locks, name)));
    };
    const code = async () => {
      const key = this.#fresh();
      await this.#maps[0].set(key, row(key));
      if (this.#random.chance(0.5)) await this.#maps[1].take(key);
    };
    return [
      [10, () => pick(this.#locks).withLock(this.#fresh(), () => {}, { signal })],
      [2, onBothSides((locks, name) => locks.withLock(name, () => sleep(5)))],
      [1, onBothSides((locks, name) => locks.once(name, () => {}, { keepMs: TTL_MS }))],
      [1, () => pick(this.#locks).lead(this.#fresh(), () => {}, { signal })],
      [20, code],
      [10, () => pick(this.#maps).increment(this.#hot())],
      [1, () => this.#passingCache()],
    ];
  }

  async #passingCache() {
    const prefix = `passing-${this.#random.int(1, PASSING_PREFIXES)}`;
    const cache = new LeaseCache({ ...this.#random.pick(this.#places), prefix, ttlMs: TTL_MS, memory: true });
    const key = this.#fresh();
    try {
      for (let read = 0; read < 3; read++) await this.#get(cache, key);
      await cache.invalidate(key);
    } finally {
      await cache.close();
    }
  }

  /** Leads for long enough to renew, then hands over. */
  async #campaign(locks: Locks) {
    const { signal } = this.#shutdown;
    const term = (lease: { signal: AbortSignal }) => sleep(5000, 0, { signal: lease.signal }).catch(() => {});
    while (!signal.aborted) await locks.lead('leader', term, { signal });
  }
}

type Steps = [weight: number, step: () => Promise<unknown>][];
