import type { Timer } from '../../common/runtime.ts';
import { randomToken } from '../../common/token.ts';
import type { Draft, Seen, Swap } from '../../store/contract.ts';
import type { Gateway } from '../../store/gateway.ts';

const LEASE_MS = 3000;
const RENEW_EVERY_MS = 1000;
/** Follows the id once another clear has joined. Then none may end the lease, and it runs out. */
const SHARED = '+';

const draftOf = (data: string): Draft => ({ data, ttlMs: LEASE_MS, durable: true });
const idIn = ({ data }: Seen): string | undefined => data?.replace(SHARED, '');

/**
 * Shows loaders that a scan is under way. Clears that overlap share the record, so they do not fight over it.
 * Nothing here rejects: a failure shows as a lease that did not last.
 */
export class ClearLease {
  readonly #gateway: Gateway;
  readonly #name: string;
  readonly #ownId = `1 ${randomToken()}`;
  /** That of the record when this clear began. It changes only if the record is lost. */
  #id: string | undefined;
  #renewal: Timer | undefined;

  constructor(gateway: Gateway, name: string) {
    this.#gateway = gateway;
    this.#name = name;
  }

  async begin(): Promise<void> {
    this.#id = await this.#keep(draftOf(this.#ownId)).then(idIn, () => undefined);
    if (this.#id !== undefined) this.#renewLater();
  }

  /** Resolves with whether the lease lasted throughout. */
  async end(): Promise<boolean> {
    this.#renewal?.cancel();
    if (this.#id === undefined) return false;
    const [gateway, name] = [this.#gateway, this.#name];
    const release = ({ data, stamp }: Seen): Swap | undefined =>
      data === this.#ownId ? { name, expected: stamp, draft: undefined } : undefined;
    try {
      const seen = await gateway.read(name);
      await gateway.update(seen, release);
      return idIn(seen) === this.#id;
    } catch {
      return false;
    }
  }

  #renewLater(): void {
    this.#renewal = this.#gateway.runtime.inBackground(RENEW_EVERY_MS, () => {
      this.#renewLater();
      this.#keep().catch(() => undefined);
    });
  }

  /** Joins or renews the record, unless another clear has just done so. */
  async #keep(create?: Draft): Promise<Seen> {
    const name = this.#name;
    return this.#gateway.update(await this.#gateway.read(name, create), (seen) => {
      const id = idIn(seen);
      if (id === undefined) return create && { name, expected: seen.stamp, draft: create };
      const data = seen.data === this.#ownId ? id : id + SHARED;
      if (data === seen.data && seen.now - seen.writtenAt < RENEW_EVERY_MS / 2) return undefined;
      return { name, expected: seen.stamp, draft: draftOf(data) };
    });
  }
}
