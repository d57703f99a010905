import { type Draft, UNGUARDED } from '../store/contract.ts';
import type { Gateway } from '../store/gateway.ts';
import { namespace } from '../store/names.ts';
import type { Entries } from './entries.ts';
import { decodeEntry } from './entry/format.ts';
import type { Settings } from './settings.ts';

/** No user's key is empty. A `clear` holds a write lease on this one while it scans. */
export const CLEARING_KEY = '';

/** Why a read goes straight to its loader, if it does. */
export type Bypass = 'uncached' | 'unavailable' | undefined;

/** Renewed once half of its time has passed, so it outlasts any invalidation that has to find it. */
const NOTE: Draft = { data: '1', ttlMs: 3_600_000 };

/**
 * Where loaders that read keys of their own prefix meet changes of many keys. Half way through such a change,
 * a key that has been dropped could be built anew from one that is yet to go.
 */
export class Nesting {
  readonly #settings: Settings;
  readonly #gateway: Gateway;
  readonly #clearingName: string;
  readonly #noteName: string;

  constructor(settings: Settings, gateway: Gateway, entries: Entries) {
    this.#settings = settings;
    this.#gateway = gateway;
    this.#clearingName = entries.nameOf(CLEARING_KEY);
    this.#noteName = `${namespace(settings.prefix, 'g')}nested`;
  }

  /** Comes before a loader's first such read. Only a load with a lease can leave an old value behind. */
  async begin(leased: boolean): Promise<Bypass> {
    try {
      const [clearing] = await Promise.all([this.#gateway.read(this.#clearingName), leased && this.#note()]);
      return decodeEntry(clearing)?.writers ? 'uncached' : undefined;
    } catch (error) {
      this.#settings.reporter.report(error);
      return 'unavailable';
    }
  }

  /** Whether any process may lately have begun such a read. */
  async isInUse(): Promise<boolean> {
    try {
      return (await this.#gateway.read(this.#noteName)).data !== undefined;
    } catch (error) {
      this.#settings.reporter.report(error);
      return true;
    }
  }

  async #note(): Promise<void> {
    const name = this.#noteName;
    const { data, now, writtenAt } = await this.#gateway.read(name);
    if (data === undefined || now - writtenAt > NOTE.ttlMs / 2)
      await this.#gateway.swap({ name, expected: UNGUARDED, draft: NOTE });
  }
}
