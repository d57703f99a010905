import { Deferred } from '../common/deferred.ts';
import type { Reporter } from '../common/reporter.ts';
import type { Timer } from '../common/runtime.ts';
import type { Subscription } from './contract.ts';
import type { Gateway } from './gateway.ts';

const RESUBSCRIBE_AFTER_MS = 5000;

/** The waiters of one topic in this process. They sleep on one timer, so their re-reads share a batch. */
interface Room {
  watchers: number;
  rings: number;
  sleep: { readonly over: Deferred<void>; until: number; timer: Timer } | undefined;
}

/** One waiter's interest in a topic. Open it before looking at the record, so that no wake-up is missed. */
export interface Watch {
  /** Resolves after at most `ms`: sooner on a wake-up, and at once if one came since the last sleep. */
  sleep(ms: number): Promise<void>;
  close(): void;
}

/** Wakes waiters by push, on one channel. A wake-up only means "look again", and may be lost. */
export class Wakeups {
  readonly #gateway: Gateway;
  readonly #channel: string;
  readonly #reporter: Reporter;
  readonly #rooms = new Map<string, Room>();
  readonly #publishing = new Set<Promise<void>>();
  #watchers = 0;
  #isListening = false;
  #subscription: Subscription | undefined;
  #subscribeAt = Number.NEGATIVE_INFINITY;

  constructor(gateway: Gateway, channel: string, reporter: Reporter) {
    this.#gateway = gateway;
    this.#channel = channel;
    this.#reporter = reporter;
  }

  /** Open watches, on all topics. */
  get watchers(): number {
    return this.#watchers;
  }

  /** Whether the store has taken the subscription. An ACL or a proxy may never let it. */
  get isListening(): boolean {
    return this.#isListening;
  }

  watch(topic: string): Watch {
    this.#subscribe();
    const room = this.#rooms.get(topic) ?? { watchers: 0, rings: 0, sleep: undefined };
    this.#rooms.set(topic, room);
    room.watchers++;
    this.#watchers++;
    let heard = room.rings;
    let closed = false;
    return {
      sleep: async (ms) => {
        if (heard === room.rings) await this.#sleep(room, ms);
        heard = room.rings;
      },
      close: () => {
        if (closed) return;
        closed = true;
        this.#watchers--;
        if (--room.watchers > 0) return;
        endSleep(room);
        this.#rooms.delete(topic);
      },
    };
  }

  /** Wakes the topic's waiters in every process. Never rejects: polling covers a lost wake-up. */
  async wake(topic: string): Promise<void> {
    this.#ring(topic);
    const { bus } = this.#gateway.store;
    if (!bus) return;
    const published = this.#gateway
      .call(this.#channel, () => bus.publish(this.#channel, topic), true)
      .catch((error) => this.#reporter.report(error));
    this.#publishing.add(published);
    await published;
    this.#publishing.delete(published);
  }

  /** Resolves once every wake-up so far has been published, or has failed. */
  async drain(): Promise<void> {
    await Promise.all(this.#publishing);
  }

  /** Wakes this process's waiters, and stops listening. */
  async close(): Promise<void> {
    this.#subscribeAt = Number.POSITIVE_INFINITY;
    this.#ringAll();
    await this.#subscription?.close();
  }

  #sleep(room: Room, ms: number): Promise<void> {
    const { runtime } = this.#gateway;
    const until = runtime.monotonic() + ms;
    if (room.sleep && room.sleep.until <= until) return room.sleep.over.promise;
    room.sleep?.timer.cancel();
    const over = room.sleep?.over ?? new Deferred<void>();
    room.sleep = { over, until, timer: runtime.after(Math.ceil(ms), () => endSleep(room)) };
    return over.promise;
  }

  #ring(topic: string): void {
    const room = this.#rooms.get(topic);
    if (!room) return;
    room.rings++;
    endSleep(room);
  }

  #ringAll(): void {
    for (const topic of this.#rooms.keys()) this.#ring(topic);
  }

  #subscribe(): void {
    const { store, runtime } = this.#gateway;
    if (this.#subscription || !store.bus || runtime.monotonic() < this.#subscribeAt) return;
    const subscription = store.bus.subscribe(this.#channel, (topic) => this.#ring(topic));
    this.#subscription = subscription;
    // What was published before the subscription took hold is gone, so everybody looks again.
    subscription.ready.then(
      () => {
        this.#isListening = true;
        this.#ringAll();
      },
      (cause) => {
        if (this.#subscribeAt === Number.POSITIVE_INFINITY) return;
        this.#subscription = undefined;
        this.#subscribeAt = runtime.monotonic() + RESUBSCRIBE_AFTER_MS;
        this.#reporter.report(this.#gateway.wrap(cause));
        void subscription.close();
      },
    );
  }
}

function endSleep(room: Room): void {
  room.sleep?.timer.cancel();
  room.sleep?.over.resolve();
  room.sleep = undefined;
}
