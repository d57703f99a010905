import { Deferred } from '../../common/deferred.ts';
import type { Parts } from '../parts.ts';
import type { Read } from '../reading/read.ts';
import { Load, type Loaded } from './load.ts';

/** The next load of a key starts when the one before it ends, or at the latest after this long. */
const MAX_DELAY_MS = 250;

interface Turn {
  readonly load: Load;
  /** The value of `started` that this load got. Infinite until it starts, so that every read may share it. */
  number: number;
}

/**
 * Loads that cache nothing. No lease tells whether such a load is still current, so it is shared only among
 * reads that began before it did. Later reads share the next one.
 */
export class UnleasedLoads {
  /** How many of these loads have started. A read notes it when it begins. */
  started = 0;
  readonly #parts: Parts;
  readonly #newest = new Map<string, Turn>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Attaches `read` to a load that starts after it began. */
  share(read: Read): Load {
    const last = this.#newest.get(read.name);
    const running = last?.load.abandoned ? undefined : last;
    if (running && running.number > read.began) {
      read.join(running.load);
      this.#parts.counters.loadsSaved++;
      return running.load;
    }
    const load = new Load(read.key, undefined, read.parent);
    const turn = { load, number: Number.POSITIVE_INFINITY };
    // Without the entry's markers, nothing shows that a replica is safe.
    load.recentlyChanged = this.#parts.settings.replicaLagMs > 0;
    this.#newest.set(read.name, turn);
    read.attach(load);
    load.result = this.#run(read, turn, running?.load);
    return load;
  }

  async #run(read: Read, turn: Turn, previous: Load | undefined): Promise<Loaded> {
    try {
      if (previous) await this.#after(previous, read);
      turn.number = ++this.started;
      const value = await read.fetcher.fetch(turn.load);
      const { codec, settings } = this.#parts;
      // No floor has been seen, and the loader may rely on one alone to keep a replica's rows out.
      const doubtful = turn.load.doubtful || (settings.versioned && settings.replicaLagMs === 0);
      return { payload: codec.encode(value, read.key), source: 'uncached', until: 0, doubtful };
    } finally {
      turn.load.call?.end();
      if (this.#newest.get(read.name) === turn) this.#newest.delete(read.name);
    }
  }

  async #after(previous: Load, read: Read): Promise<void> {
    const { runtime, waitMs } = this.#parts.settings;
    const due = new Deferred<unknown>();
    const timer = runtime.after(Math.min(MAX_DELAY_MS, waitMs), () => due.resolve(undefined));
    read.fetcher.pause(read.key);
    previous.result.then(due.resolve, due.resolve);
    await due.promise;
    timer.cancel();
  }
}
