import assert from 'node:assert/strict';
import { LeaseCache, type LeaseCacheOptions, Locks, type Store } from '../../../src/index.ts';

type Side = 0 | 1;

/** What a scenario runs in: two connections to one store. It notes every failure that is absorbed. */
export class World {
  readonly stores: [Store, Store];
  readonly #prefix: string;
  readonly #patient: boolean;
  readonly #opened: { close(): Promise<void> }[] = [];
  readonly #absorbed = new Set<string>();

  /** `patient` lengthens every deadline, for tests that must not depend on the machine's speed. */
  constructor(stores: [Store, Store], prefix: string, patient = false) {
    this.stores = stores;
    this.#prefix = prefix;
    this.#patient = patient;
  }

  cache(options: Pick<LeaseCacheOptions, 'memory'> = {}, side: Side = 0, suffix = ''): LeaseCache {
    return this.#keep(new LeaseCache({ ...this.#common(side, suffix), ttlMs: 3_600_000, ...options }));
  }

  locks(side: Side): Locks {
    return this.#keep(new Locks(this.#common(side, '')));
  }

  assertNothingAbsorbed(): void {
    assert(this.#absorbed.size === 0, `absorbed: ${[...this.#absorbed].join(' ')}`);
  }

  async close(): Promise<void> {
    await Promise.all(this.#opened.map((instance) => instance.close()));
  }

  #common(side: Side, suffix: string) {
    return {
      store: this.stores[side],
      prefix: this.#prefix + suffix,
      onError: (error: Error) => void this.#absorbed.add(error.message),
      ...(this.#patient && { leaseMs: 60_000, waitMs: 60_000, storeTimeoutMs: 30_000 }),
    };
  }

  #keep<T extends { close(): Promise<void> }>(instance: T): T {
    this.#opened.push(instance);
    return instance;
  }
}
