import { type Runtime, sleep } from '../common/runtime.ts';
import type { Gateway } from '../store/gateway.ts';
import type { View } from './rules.ts';

export const MISSES_BEFORE_CLAIMING = 3;
/** On average. A record that was last written longer ago than `BUSY_MS` needs no look at all. */
const WRITES_BETWEEN_LOOKS = 16;
const BUSY_MS = 250;
const MAX_TURN_MS = 1000;
const MAX_POLL_MS = 50;

export function shouldLookForClaim({ seen, seenAt }: View, runtime: Runtime): boolean {
  if (seen.data === undefined) return false;
  const quietMs = seen.now - seen.writtenAt + runtime.monotonic() - seenAt;
  return quietMs < BUSY_MS && runtime.random() * WRITES_BETWEEN_LOOKS < 1;
}

/**
 * Keeps a busy writer from starving the others. Whoever wrote last learns the new stamp first, and so would
 * win every round. A writer that keeps losing claims the next turn in a record of its own, and the rest hold
 * back until it has written. The claim is only advice: the swap still decides.
 */
export class Turn {
  readonly #gateway: Gateway;
  readonly #name: string;
  readonly #writer: string;
  #claimStamp: string | undefined;

  constructor(gateway: Gateway, name: string, writer: string) {
    this.#gateway = gateway;
    this.#name = name;
    this.#writer = writer;
  }

  /** If another writer has claimed the turn, waits for the next one, and says so. */
  async giveWay(giveUpAt: number): Promise<boolean> {
    const { runtime } = this.#gateway;
    const sentAt = runtime.monotonic();
    if ((await this.#gateway.read(this.#name)).data === undefined) return false;
    await this.claim(runtime.monotonic() - sentAt, giveUpAt);
    return true;
  }

  /** Resolves once the turn is ours, or at `giveUpAt` on the monotonic clock. */
  async claim(roundTripMs: number, giveUpAt: number): Promise<void> {
    const { runtime } = this.#gateway;
    const ttlMs = Math.min(Math.ceil(50 + 2 * WRITES_BETWEEN_LOOKS * roundTripMs), MAX_TURN_MS);
    const claim = { data: `t1 ${this.#writer}`, ttlMs, durable: true };
    let rival = { stamp: '', since: 0 };
    while (runtime.monotonic() < giveUpAt) {
      const { data, stamp } = await this.#gateway.read(this.#name, claim);
      if (data === undefined) return;
      if (data === claim.data) {
        this.#claimStamp = stamp;
        return;
      }
      if (stamp !== rival.stamp) rival = { stamp, since: runtime.monotonic() };
      // The claim of a dead writer whose clock ran ahead would otherwise stand for long.
      else if (runtime.monotonic() - rival.since > MAX_TURN_MS) await this.#remove(stamp);
      await sleep(runtime, Math.ceil(runtime.random() * Math.min(4 + 8 * roundTripMs, MAX_POLL_MS)));
    }
  }

  async release(): Promise<void> {
    if (this.#claimStamp !== undefined) await this.#remove(this.#claimStamp);
  }

  async #remove(expected: string): Promise<void> {
    await this.#gateway.swap({ name: this.#name, expected, draft: undefined });
  }
}
