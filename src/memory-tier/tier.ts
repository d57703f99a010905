import { Deferred } from '../common/deferred.ts';
import { outsideRequests } from '../common/outside-requests.ts';
import type { Reporter } from '../common/reporter.ts';
import { type Runtime, type Timer, wholeMs } from '../common/runtime.ts';
import type { Gateway } from '../store/gateway.ts';
import type { Codec } from '../values/codec.ts';
import type { Origins } from '../values/types.ts';
import { copierFor } from './copier.ts';
import { Copies, type Copy, type CopyLimits } from './copies.ts';
import { freezeDeeply } from './freeze.ts';
import { Member } from './member.ts';
import { EVERYTHING, type Notice } from './messages.ts';

/** The first reads wait this long at most for the first read lease, so that their hits are kept. */
const MAX_START_MS = 100;
const OVERHEAD_BYTES = 256;

/** A hit as the store gave it. */
export interface StoredValue {
  readonly payload: string;
  readonly tags: readonly (readonly [tag: string, version: string])[];
}

/** Copies of the store's values, served only while this process holds a read lease. */
export class MemoryTier {
  readonly #runtime: Runtime;
  /** Wall times count from here. V8 keeps small whole numbers inside a copy, and others a fetch away. */
  readonly #wallOrigin: number;
  readonly #copies: Copies;
  readonly #member: Member;
  #starting: { readonly done: Deferred<void>; readonly timer: Timer } | undefined;
  #started = false;

  constructor(gateway: Gateway, group: string, limits: CopyLimits, reporter: Reporter) {
    this.#runtime = gateway.runtime;
    this.#wallOrigin = gateway.runtime.wall();
    this.#copies = new Copies(limits);
    const drop = (notice: Notice): void => this.drop(notice);
    this.#member = new Member({ gateway, group, reporter, drop, onAttempt: () => this.#endStart() });
  }

  get memberId(): string {
    return this.#member.id;
  }

  /** Note it before asking the store, and pass it to `admit`. */
  get ticket(): number {
    return this.#copies.ticket;
  }

  /** Joins at the first read, so that a process which never reads delays nobody. */
  start(): Promise<void> | undefined {
    if (!this.#started) {
      this.#started = true;
      this.#starting = {
        done: new Deferred(),
        timer: this.#runtime.after(MAX_START_MS, () => this.#endStart()),
      };
      outsideRequests(() => this.#member.step());
    }
    return this.#starting?.done.promise;
  }

  /** The copy, if it has each of `tags`. Both clocks are read: the monotonic one stops while a machine sleeps. */
  get(key: string, tags: readonly string[]): Copy | undefined {
    const copy = this.#copies.get(key);
    if (!copy) return undefined;
    const now = this.#runtime.monotonic();
    const wall = this.#runtime.wall();
    if (now >= copy.until || wall - this.#wallOrigin >= copy.untilWall) {
      this.#copies.delete(key);
      return undefined;
    }
    const { until } = this.#member.standing;
    if (now >= until.monotonic || wall >= until.wall) return undefined;
    return tags.length === 0 || tags.every((tag) => copy.tags.includes(tag)) ? copy : undefined;
  }

  /** By whichever clock has run further: only the wall clock counts the time that a machine slept. */
  timeLeft({ until, untilWall }: Copy): number {
    const wall = this.#runtime.wall() - this.#wallOrigin;
    return wholeMs(Math.min(until - this.#runtime.monotonic(), untilWall - wall));
  }

  /**
   * Keeps a hit, unless it may have been invalidated since `ticket`. Returns the value for its reader, or
   * throws if it cannot be decoded.
   */
  admit(key: string, ticket: number, stored: StoredValue, until: number, codec: Codec): unknown {
    const tags = stored.tags.map(([tag]) => tag);
    const { payload } = stored;
    if (!this.#member.standing.applied || this.#copies.isSpoiled(key, tags, ticket))
      return freezeDeeply(codec.decode(payload, key));
    const origins: Origins = new Map();
    const value = codec.decode(payload, key, origins);
    const copier = copierFor(value, origins, decoder(codec, payload, key));
    const copy: Copy = {
      take: copier ?? constant(value),
      promise: copier ? undefined : sharedPromise(value),
      until: wholeMs(until),
      untilWall: wholeMs(this.#runtime.wall() - this.#wallOrigin + (until - this.#runtime.monotonic())),
      tags,
      bytes: payload.length + key.length + OVERHEAD_BYTES,
    };
    this.#copies.put(key, copy);
    return copy.take();
  }

  drop(notice: Notice): void {
    this.#copies.drop(notice);
  }

  async close(): Promise<void> {
    this.#started = true;
    this.#endStart();
    const left = this.#member.close();
    this.drop(EVERYTHING);
    await left;
  }

  #endStart(): void {
    this.#starting?.timer.cancel();
    this.#starting?.done.resolve();
    this.#starting = undefined;
  }
}

// Closures made in one function keep each other's variables alive. Apart, a shared value frees its payload.
function decoder(codec: Codec, payload: string, key: string): () => unknown {
  return () => codec.decode(payload, key);
}

function sharedPromise(value: unknown): Promise<unknown> {
  return outsideRequests(() => Promise.resolve(value));
}

function constant(value: unknown): () => unknown {
  return () => value;
}
