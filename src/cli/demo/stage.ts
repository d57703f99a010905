import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Bus, LeaseCache, type Store, UNGUARDED } from '../../index.ts';
import { within } from '../connect/open.ts';
import { CacheAside, type DemoCache, PubSubTier, TTL_MS } from './ordinary.ts';

/** Makes the scenes' caches on one store, under a random prefix, and remembers what there is to clean up. */
export class Stage {
  readonly prefix: string = `leasekit-demo-${randomBytes(6).toString('hex')}`;
  /** The member lists of the memory tiers. */
  readonly groups: Set<string> = new Set();
  readonly #store: Store;
  readonly #storeTimeoutMs: number;
  readonly #names = new Set<string>();
  readonly #opened: { close(): Promise<unknown> }[] = [];
  /** The first failure that a cache absorbed. The figures of a run that had one mean nothing. */
  failure: Error | undefined;

  constructor(store: Store, storeTimeoutMs: number) {
    this.#store = store;
    this.#storeTimeoutMs = storeTimeoutMs;
  }

  get hasBus(): boolean {
    return this.#store.bus !== undefined;
  }

  cacheAside(): DemoCache {
    return new CacheAside(this.#link(0), this.prefix);
  }

  async pubSubTier(distanceMs: number): Promise<DemoCache> {
    const tier = new PubSubTier(this.#link(distanceMs), `${this.prefix}-memory`);
    this.#opened.push(tier.subscription);
    await within(this.#storeTimeoutMs, tier.subscription.ready);
    return tier;
  }

  leaseCache(memory = false, distanceMs = 0): DemoCache {
    const cache = new LeaseCache({
      store: this.#link(distanceMs),
      prefix: memory ? `${this.prefix}-memory` : this.prefix,
      ttlMs: TTL_MS,
      memory,
      storeTimeoutMs: this.#storeTimeoutMs,
      onError: (error) => {
        this.failure ??= error;
      },
    });
    this.#opened.push(cache);
    return cache;
  }

  /** Deletes by name, so that it scans nobody's server and can touch nothing else there. */
  async cleanUp(): Promise<void> {
    await Promise.all(this.#opened.map((opened) => opened.close()));
    const swaps = [...this.#names].map((name) => ({ name, expected: UNGUARDED, draft: undefined }));
    while (swaps.length > 0)
      await within(this.#storeTimeoutMs, this.#store.swap(swaps.splice(0, this.#store.maxBatch)));
  }

  /** One instance's way to the store: every request, reply and message takes `distanceMs` longer. */
  #link(distanceMs: number): Store {
    const store = this.#store;
    const { label, clock, maxBatch, maxDataBytes } = store;
    const trip = async <T>(names: readonly string[], send: () => Promise<T>): Promise<T> => {
      for (const name of names) this.#names.add(name);
      if (distanceMs > 0) await sleep(distanceMs);
      const reply = await within(this.#storeTimeoutMs, send());
      return distanceMs > 0 ? sleep(distanceMs, reply) : reply;
    };
    const linkBus = (bus: Bus): Bus => ({
      publish: (...args) => trip([], () => bus.publish(...args)),
      renew: (group, ...args) => trip([], () => this.groups.add(group) && bus.renew(group, ...args)),
      announce: (...args) => trip([], () => bus.announce(...args)),
      leave: (...args) => trip([], () => bus.leave(...args)),
      reconnect: () => bus.reconnect(),
      subscribe: (channel, listener) =>
        bus.subscribe(
          channel,
          distanceMs > 0 ? (message) => void setTimeout(listener, distanceMs, message) : listener,
        ),
    });
    return {
      label,
      clock,
      maxBatch,
      maxDataBytes,
      read: (names, create) => trip(names, () => store.read(names, create)),
      swap: (swaps, group) =>
        trip(
          swaps.map(({ name }) => name),
          () => store.swap(swaps, group),
        ),
      bus: store.bus && linkBus(store.bus),
    };
  }
}
