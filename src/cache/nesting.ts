import { type Draft, UNGUARDED } from '../store/contract.ts';
import type { Gateway } from '../store/gateway.ts';
import { namespace } from '../store/names.ts';
import type { LoaderCall } from './loading/loader-call.ts';
import type { Settings } from './settings.ts';

/** Renewed once half of its time has passed, so it outlasts any invalidation that has to find it. */
const NOTE: Draft = { data: '1', ttlMs: 3_600_000 };

/**
 * Where loaders that read keys of their own prefix meet changes of many keys. Half way through such a change,
 * a key that has been dropped could be built anew from one that is yet to go.
 */
export class Nesting {
  /** Holds a record while a `clear` scans. */
  readonly clearingName: string;
  readonly #settings: Settings;
  readonly #gateway: Gateway;
  readonly #noteName: string;
  readonly #begun = new WeakMap<LoaderCall, Promise<void> | undefined>();

  constructor(settings: Settings, gateway: Gateway) {
    this.#settings = settings;
    this.#gateway = gateway;
    this.clearingName = `${namespace(settings.prefix, 'g')}clearing`;
    this.#noteName = `${namespace(settings.prefix, 'g')}nested`;
  }

  /** Comes before each such read of `call`. Only a load with a lease can leave an old value behind. */
  prepare(call: LoaderCall): Promise<void> | undefined {
    if (!this.#begun.has(call))
      this.#begun.set(call, call.loads.some((load) => load.lease) ? this.#begin(call) : undefined);
    return this.#begun.get(call);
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

  /** One look will do: a `clear` that starts later finds the call's leases. */
  async #begin(call: LoaderCall): Promise<void> {
    try {
      const [clearing] = await Promise.all([this.#gateway.read(this.clearingName), this.#note()]);
      if (clearing.data === undefined) return;
    } catch (error) {
      this.#settings.reporter.report(error);
    }
    for (const load of call.loads) load.doubtful = true;
  }

  async #note(): Promise<void> {
    // A repeated invalidation would end a hot key's one lease, and keep its readers waiting for the next.
    if (this.#settings.minLoadIntervalMs > 0) return;
    const name = this.#noteName;
    const { data, now, writtenAt } = await this.#gateway.read(name);
    if (data === undefined || now - writtenAt > NOTE.ttlMs / 2)
      await this.#gateway.swap({ name, expected: UNGUARDED, draft: NOTE });
  }
}
