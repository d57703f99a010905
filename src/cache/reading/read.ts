import type { CallOptions } from '../call-options.ts';
import { refuseMutualWait } from '../loading/cycles.ts';
import type { Fetcher } from '../loading/fetchers.ts';
import type { Load } from '../loading/load.ts';
import type { LoaderCall } from '../loading/loader-call.ts';
import type { EarlyTags } from '../tags.ts';

/** One caller's read of one key, from when it began until it has a value. */
export class Read {
  readonly key: string;
  readonly name: string;
  readonly fetcher: Fetcher;
  readonly options: CallOptions;
  /** The caller wants `{ value, source, ttlMs }`, not just the value. */
  readonly detailed: boolean;
  /** The loader call from inside which it was made. */
  parent: LoaderCall | undefined = undefined;
  /** How many unleased loads had started when it began. */
  began = 0;
  /** The memory tier's count of invalidations when it first asked the store. */
  ticket = 0;
  earlyTags: EarlyTags | undefined = undefined;
  #load: Load | undefined = undefined;

  constructor(key: string, name: string, fetcher: Fetcher, options: CallOptions, detailed: boolean) {
    this.key = key;
    this.name = name;
    this.fetcher = fetcher;
    this.options = options;
    this.detailed = detailed;
  }

  /** Becomes one of the readers that keep `load` wanted. */
  attach(load: Load): void {
    this.#load = load;
    load.addReader();
    if (!this.parent) return;
    this.parent.awaited ??= new Set();
    this.parent.awaited.add(load);
  }

  /** Attaches to a load that another read started. Throws if that would close a cycle. */
  join(load: Load): void {
    this.fetcher.pause(this.key);
    if (this.parent) {
      refuseMutualWait(this.parent, load);
      load.noteJoiner(this.parent);
    }
    this.attach(load);
  }

  /** Stops waiting for its load, which is abandoned if this was the last reader. */
  detach(reason?: unknown): void {
    const load = this.#load;
    this.#load = undefined;
    if (!load) return;
    this.parent?.awaited?.delete(load);
    load.removeReader(reason);
  }

  /** Its load has ended, so an abort has nothing left to stop. */
  forgetLoad(): void {
    this.#load = undefined;
  }
}
