import { type Swap, UNGUARDED } from '../store/contract.ts';
import type { Gateway } from '../store/gateway.ts';
import { namespace, recordName } from '../store/names.ts';
import type { Settings } from './settings.ts';

/**
 * Remembers a recent `clear` or tag invalidation for the keys that it could leave no marker on, because they
 * had no record. Only `versionOf` and `replicaLagMs` need to know.
 */
export class GroupChanges {
  readonly #settings: Settings;
  readonly #gateway: Gateway;
  readonly #clearName: string;
  readonly #tagSpace: string;

  constructor(settings: Settings, gateway: Gateway) {
    this.#settings = settings;
    this.#gateway = gateway;
    this.#clearName = `${namespace(settings.prefix, 'g')}cleared`;
    this.#tagSpace = namespace(settings.prefix, 'u');
  }

  /** Comes before the scan: a key whose record the scan misses then sees this. */
  async noteClear(): Promise<void> {
    const { versioned, replicaLagMs, store } = this.#settings;
    const name = this.#clearName;
    if (replicaLagMs > 0 && store.clock === 'client') {
      // A delayed request carries an early date, and must not cover a later note with it.
      const first = await this.#gateway.read(name);
      await this.#gateway.update(first, ({ stamp }) => this.#note(name, stamp));
    } else if (versioned || replicaLagMs > 0) await this.#gateway.swap(this.#note(name));
  }

  /** Comes before the tags are deleted. */
  async noteTag(tag: string): Promise<void> {
    await this.#gateway.swap(this.#note(recordName(this.#tagSpace, tag)));
  }

  async clearedWithinLag(): Promise<boolean> {
    const seen = await this.#gateway.read(this.#clearName);
    return seen.data !== undefined && seen.now - seen.writtenAt < this.#settings.replicaLagMs;
  }

  /** Whether a change without a version has lately touched a key with these tags. */
  async anyFor(tags: readonly string[]): Promise<boolean> {
    const names = [this.#clearName, ...tags.map((tag) => recordName(this.#tagSpace, tag))];
    const found = await Promise.all(names.map((name) => this.#gateway.read(name)));
    return found.some((seen) => seen.data !== undefined);
  }

  #note(name: string, expected: string = UNGUARDED): Swap {
    return { name, expected, draft: { data: '1', ttlMs: this.#settings.floorMs } };
  }
}
