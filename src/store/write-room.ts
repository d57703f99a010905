import { type Batch, SwapBatch } from './batch.ts';
import type { Store } from './contract.ts';

const BATCHES_PER_LIMIT = 4;

const writesOfStore = new WeakMap<Store, { inFlight: number }>();

/** Keeps the gateways of one store near its `maxWritesInFlight`. Each may always have one batch out. */
export class WriteRoom {
  readonly limit: number;
  readonly batchSize: number;
  readonly #all: { inFlight: number };
  #ownBatches = 0;

  constructor(store: Store) {
    this.limit = store.maxWritesInFlight ?? Number.POSITIVE_INFINITY;
    this.batchSize = Math.ceil(this.limit / BATCHES_PER_LIMIT);
    this.#all = writesOfStore.get(store) ?? { inFlight: 0 };
    writesOfStore.set(store, this.#all);
  }

  admits(batch: Batch): boolean {
    return !(batch instanceof SwapBatch) || this.#ownBatches === 0 || this.#all.inFlight < this.limit;
  }

  take(batch: Batch): void {
    this.#count(batch, 1);
  }

  giveBack(batch: Batch): void {
    this.#count(batch, -1);
  }

  #count(batch: Batch, change: 1 | -1): void {
    if (!(batch instanceof SwapBatch)) return;
    this.#ownBatches += change;
    this.#all.inFlight += change * batch.names.length;
  }
}
