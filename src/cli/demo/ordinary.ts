import { type Bus, type Result, type Seen, type Store, type Subscription, UNGUARDED } from '../../index.ts';

/** Whatever an interrupted demo leaves behind expires this soon. */
export const TTL_MS = 60_000;

/** What the scenes need of a cache. `LeaseCache` and the ordinary caches go through the same steps. */
export interface DemoCache {
  read(key: string, load: () => Promise<number>): Promise<{ value: number; source: string }>;
  inspect(key: string): Promise<{ value?: unknown }>;
  invalidate(key: string): Promise<unknown>;
}

function seenIn([result]: readonly Result[]): Seen {
  if (result instanceof Error) throw result;
  return result as Seen;
}

/** The usual way to cache: get; on a miss, load and set; after a change, delete. */
export class CacheAside implements DemoCache {
  readonly #store: Store;
  readonly #prefix: string;

  constructor(store: Store, prefix: string) {
    this.#store = store;
    this.#prefix = `${prefix}:ordinary:`;
  }

  async read(key: string, load: () => Promise<number>): Promise<{ value: number; source: string }> {
    const cached = (await this.inspect(key)).value;
    if (cached !== undefined) return { value: cached, source: 'hit' };
    const value = await load();
    // Set if absent: one cheap call on every store, and no help against the races.
    seenIn(await this.#store.read([this.#prefix + key], { data: String(value), ttlMs: TTL_MS }));
    return { value, source: 'filled' };
  }

  async inspect(key: string): Promise<{ value?: number }> {
    const { data } = seenIn(await this.#store.read([this.#prefix + key]));
    return data === undefined ? {} : { value: Number(data) };
  }

  async invalidate(key: string): Promise<void> {
    seenIn(await this.#store.swap([{ name: this.#prefix + key, expected: UNGUARDED, draft: undefined }]));
  }
}

/** The usual memory tier: a map in front of the store, and a published message to say what to drop. */
export class PubSubTier extends CacheAside {
  readonly subscription: Subscription;
  readonly #memory = new Map<string, number>();
  readonly #bus: Bus;
  readonly #channel: string;

  constructor(store: Store, prefix: string) {
    super(store, prefix);
    this.#bus = store.bus as Bus;
    this.#channel = `${prefix}:ordinary`;
    this.subscription = this.#bus.subscribe(this.#channel, (key) => this.#memory.delete(key));
  }

  override async read(key: string, load: () => Promise<number>): Promise<{ value: number; source: string }> {
    const value = this.#memory.get(key);
    if (value !== undefined) return { value, source: 'memory' };
    const result = await super.read(key, load);
    this.#memory.set(key, result.value);
    return result;
  }

  override async invalidate(key: string): Promise<void> {
    await super.invalidate(key);
    this.#memory.delete(key);
    await this.#bus.publish(this.#channel, key);
  }
}
