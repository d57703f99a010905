import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { describeRow, makeRow, scribbleOn } from '../../simulation/cache/database.ts';
import type { Random } from '../../support/seed.ts';
import { type Change, KEYS, TAGS, TAGS_OF } from '../caches.ts';
import { now, SET_ID } from '../judging/events.ts';
import type { Journal } from './journal.ts';

export class LoaderError extends Error {}

export interface Surroundings {
  readonly journal: Journal;
  /** The source of truth: a hash for each cache, with each key's version. */
  readonly truth: Redis;
  readonly random: Random;
}

/** Uses one cache as an application would, and records it. No method rejects. */
export class Traffic {
  /** When the cache last reported a store error. */
  storeErrorAt = 0;
  readonly name: string;
  // biome-ignore lint/suspicious/noExplicitAny: a LeaseCache, or a peer made to look like one
  cache: any;
  readonly #journal: Journal;
  readonly #truth: Redis;
  readonly #random: Random;

  constructor(name: string, { journal, truth, random }: Surroundings) {
    this.name = name;
    this.#journal = journal;
    this.#truth = truth;
    this.#random = random;
  }

  read(key = this.#key()): Promise<void> {
    return this.#call({ op: 'read', keys: [key] }, async ({ at }) => {
      const load = async () => (await this.#load([key], at)).get(key);
      const { value, source, ttlMs } = await this.cache.read(key, load, { tags: TAGS_OF[key] });
      const result = Object.assign(describeRow(value), { source, ttlMs });
      scribbleOn(value);
      return { results: [result] };
    });
  }

  getMany(): Promise<void> {
    const keys = Array.from({ length: this.#random.int(2, 8) }, () => this.#key());
    return this.#call({ op: 'read', keys }, async ({ at }) => {
      const tags = (key) => TAGS_OF[key] ?? [];
      const values = await this.cache.getMany(keys, (missing) => this.#load(missing, at), { tags });
      return { results: values.map(describeRow) };
    });
  }

  async change(kind: Change): Promise<void> {
    if (kind === 'write') return this.#write();
    if (kind === 'tag' || kind === 'clear') return this.#changeGroup(kind);
    const keys = [this.#key()];
    const version = await this.#commit(keys[0]);
    if (kind === 'invalidate') return this.#call({ op: kind, keys }, () => this.cache.invalidate(keys));
    await this.#dawdle();
    if (kind === 'set') return this.#set(keys[0], version);
    return this.#call({ op: 'invalidate', keys, version }, () => this.cache.invalidate(keys, { version }));
  }

  #set(key: string, version: number): Promise<void> {
    const id = SET_ID + this.#journal.nextId();
    const row = makeRow(key, version, id);
    return this.#call({ id, op: 'set', keys: [key], version, digest: describeRow(row).digest }, async () => {
      await this.#journal.sent();
      return { stored: await this.cache.set(key, row, { tags: TAGS_OF[key] }) };
    });
  }

  #write(): Promise<void> {
    const keys = [...new Set([this.#key(), this.#key()])];
    return this.#call({ op: 'write', keys }, async ({ id, at }) => {
      await this.cache.write(keys[0], async ({ add }) => {
        if (keys[1]) await add(keys[1]);
        await this.#dawdle();
        await Promise.all(keys.map((key) => this.#commit(key, id)));
        // A writer that is killed from here on has committed, and the judge knows it.
        await this.#journal.sent();
        await this.#dawdle();
      });
      // `write` resolves even if its closing invalidation failed, and tells `onError`.
      return this.storeErrorAt >= at ? { error: 'STORE_UNAVAILABLE' } : {};
    });
  }

  async #changeGroup(kind: 'tag' | 'clear'): Promise<void> {
    const tag = this.#random.pick(TAGS);
    const keys = kind === 'clear' ? KEYS : KEYS.filter((key) => TAGS_OF[key]?.[0] === tag);
    await Promise.all(keys.slice(0, 8).map((key) => this.#commit(key)));
    await this.#call({ op: 'invalidate group', keys }, () =>
      kind === 'clear' ? this.cache.clear() : this.cache.invalidateTags(tag),
    );
  }

  async #commit(key: string, write?: string): Promise<number> {
    const version = await this.#truth.hincrby(this.name, key, 1);
    this.#journal.record({ type: 'commit', cache: this.name, key, version, write });
    return version;
  }

  async #load(keys: string[], calledAt: number) {
    const journal = this.#journal;
    const id = journal.nextId();
    journal.record({ type: 'load', cache: this.name, id, process: journal.process, keys, calledAt });
    const versions = await this.#truth.hmget(this.name, ...keys);
    await this.#dawdle();
    const fails = this.#random.chance(0.005);
    const rows = fails ? [] : keys.map((key, index) => makeRow(key, Number(versions[index]), id));
    journal.record({ type: 'loaded', cache: this.name, id, values: rows.map(describeRow) });
    if (fails) throw new LoaderError();
    await journal.sent();
    return new Map(rows.map((row) => [row.key, row]));
  }

  async #call(call, run): Promise<void> {
    const journal = this.#journal;
    const { name: cache } = this;
    const id = call.id ?? journal.nextId();
    const event = { type: 'call', at: now(), cache, id, process: journal.process, ...call };
    journal.record(event);
    try {
      journal.record({ type: 'return', cache, id, ...(await run(event)) });
    } catch (error) {
      const name = error instanceof LoaderError ? 'loader' : (error.code ?? error.stack);
      journal.record({ type: 'return', cache, id, error: name });
    }
  }

  /** Opens the gap between two steps in which a race can happen. */
  #dawdle(): Promise<void> | undefined {
    const luck = this.#random.next();
    return luck < 0.2 ? sleep(this.#random.int(1, luck < 0.004 ? 300 : 15)) : undefined;
  }

  /** A few keys are hot, and many are cold enough to expire. */
  #key(): string {
    return KEYS[Math.floor(KEYS.length * this.#random.next() ** 3)];
  }
}
