import type { Store } from './contract.ts';

/** Keeps a batch of large records from blocking the server. */
export const BATCH_CHARACTERS: number = 256 * 1024;
const REPLIES_PER_REVIEW = 16;

/** How many names a batch takes, going by the batches before it. */
export class BatchSizes {
  /** Of the records in the last batch of reads. */
  meanCharacters = 0;
  swaps: number;
  readonly #store: Store;
  #fittingReads: number;
  #replies = 0;
  #peakNames = 0;

  constructor(store: Store) {
    this.#store = store;
    this.swaps = this.#fittingReads = store.maxBatch;
  }

  get reads(): number {
    return Math.min(this.#fittingReads, this.swaps);
  }

  /** Shrinks batches of reads at once when records are large, and lets them grow back step by step. */
  noteRead(meanCharacters: number): void {
    this.meanCharacters = meanCharacters;
    const fitting = Math.ceil(BATCH_CHARACTERS / meanCharacters);
    this.#fittingReads = Math.min(fitting, this.#fittingReads * 2, this.#store.maxBatch);
  }

  /**
   * Callers that were answered together ask again together, and then the store and this process take turns
   * to be idle. In two halves they keep both busy. `names`: all that were under way when a reply came.
   */
  noteReply(names: number): void {
    this.#peakNames = Math.max(this.#peakNames, names);
    if (++this.#replies < REPLIES_PER_REVIEW) return;
    const { maxBatch, minBatch = maxBatch } = this.#store;
    const half = Math.ceil(this.#peakNames / 2);
    this.swaps = half >= minBatch && half < maxBatch ? half : maxBatch;
    this.#replies = this.#peakNames = 0;
  }

  /** `names` are under way already. A burst need not wait for the next review. */
  noteNewBatch(names: number): void {
    if (names >= 2 * this.swaps) this.swaps = Math.min(names, this.#store.maxBatch);
  }
}
