import { randomToken } from '../common/token.ts';
import type { Bid } from './rules.ts';

const NAMES_PER_TOKEN = 256;

/**
 * Bids for different locks share a token, so that the records of a batch are alike and are sent once.
 * No lock gets one token twice.
 */
export class Bids {
  readonly #owner: string;
  #last: Bid | undefined;
  #names = new Set<string>();

  constructor(owner: string) {
    this.#owner = owner;
  }

  for(name: string, leaseMs: number, queued: boolean, fenceFloor: number): Bid {
    let bid = this.#last;
    const isAlike = bid?.leaseMs === leaseMs && bid.queued === queued && bid.fenceFloor === fenceFloor;
    if (!bid || !isAlike || this.#names.size === NAMES_PER_TOKEN || this.#names.has(name)) {
      bid = this.#last = { token: randomToken(), leaseMs, owner: this.#owner, queued, fenceFloor };
      this.#names = new Set();
    }
    this.#names.add(name);
    return bid;
  }
}
