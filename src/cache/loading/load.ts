import type { Source } from '../types.ts';
import type { LoadLease } from './load-lease.ts';
import type { LoaderCall } from './loader-call.ts';

/** How a load ended. Each reader decodes its own copy of the payload. */
export interface Loaded {
  readonly payload: string;
  readonly source: Extract<Source, 'filled' | 'lost' | 'uncached' | 'unavailable'>;
  /** When the cached value expires, on the monotonic clock. 0 if it was not cached. */
  readonly until: number;
  /** It may be old, as a lagging replica's row is, so what is built from it must not be cached either. */
  readonly doubtful: boolean;
}

/** The loading of one key, and the readers that wait for it. */
export class Load {
  readonly key: string;
  readonly lease: LoadLease | undefined;
  /** The loader call, if any, from inside which this load was asked for. */
  readonly parent: LoaderCall | undefined;
  /** Set by whoever starts the load, before anybody can join it. */
  result!: Promise<Loaded>;
  /** Its own loader call, once that has been made or queued. */
  call: LoaderCall | undefined;
  recentlyChanged = false;
  /** What the loader was last told of `recentlyChanged`, if it asked. */
  toldRecentlyChanged: boolean | undefined;
  /** Its loader may have read an old value, so no further reader may join it. */
  doubtful = false;
  /** The loader calls that joined it before it had a call of its own. */
  earlyJoiners: Set<LoaderCall> | undefined;
  /** Set once every reader has aborted. */
  abandoned: { readonly reason: unknown } | undefined;
  #readers = 0;

  constructor(key: string, lease: LoadLease | undefined, parent: LoaderCall | undefined) {
    this.key = key;
    this.lease = lease;
    this.parent = parent;
  }

  addReader(): void {
    this.#readers++;
  }

  /** A running loader waits for it, so it must not queue behind that loader. */
  noteJoiner(joiner: LoaderCall): void {
    if (this.call) this.call.borrowPlace(joiner);
    else this.earlyJoiners = (this.earlyJoiners ?? new Set()).add(joiner);
  }

  removeReader(reason?: unknown): void {
    if (--this.#readers > 0) return;
    this.abandoned = { reason };
    void this.lease?.release();
    this.call?.abortIfAbandoned(reason);
  }

  /** Ties the load to more tags. Never rejects over the store: the value is then just not cached. */
  async dependOn(tags: readonly string[]): Promise<void> {
    if (await this.lease?.addTags(tags)) this.recentlyChanged = true;
  }
}
