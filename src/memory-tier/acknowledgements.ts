import { LRUCache } from 'lru-cache';
import { Deferred } from '../common/deferred.ts';
import type { Timer } from '../common/runtime.ts';
import { randomToken } from '../common/token.ts';
import type { Audience, Bus, Position, Subscription } from '../store/contract.ts';
import type { Gateway } from '../store/gateway.ts';
import { type Acknowledgement, channelOf, commonChannel, decodeAcknowledgement } from './messages.ts';
import { covers } from './read-lease-rules.ts';

const MAX_MEMBERS_REMEMBERED = 4096;

/** Hears the members' acknowledgements to one announcer. They may come before the announcement's own reply. */
export class Acknowledgements {
  readonly id: string = randomToken();
  /** The subscriptions are in place. */
  listening = false;
  readonly #gateway: Gateway;
  readonly #group: string;
  readonly #latest = new LRUCache<string, Acknowledgement>({
    maxSize: MAX_MEMBERS_REMEMBERED,
    sizeCalculation: () => 1,
  });
  /** By the member that they need, since a dead one keeps many waits open that need no other. */
  readonly #watchers = new Map<string, Map<() => void, Position>>();
  #subscriptions: Subscription[] = [];
  #heardCount = 0;

  constructor(gateway: Gateway, group: string) {
    this.#gateway = gateway;
    this.#group = group;
  }

  of(member: string): Acknowledgement | undefined {
    return this.#latest.peek(member);
  }

  /** Rejects with a `StoreError`. */
  async listen(): Promise<void> {
    const bus = this.#gateway.store.bus as Bus;
    if (this.#subscriptions.length === 0) {
      const channels = [channelOf(this.#group, this.id), commonChannel(this.#group)];
      this.#subscriptions = channels.map((channel) =>
        bus.subscribe(channel, (message) => this.#hear(message)),
      );
    }
    const subscriptions = this.#subscriptions;
    try {
      await Promise.all(subscriptions.map(({ ready }) => ready));
      this.listening = subscriptions === this.#subscriptions;
    } catch (cause) {
      if (subscriptions !== this.#subscriptions) return;
      await this.stopListening();
      throw this.#gateway.wrap(cause);
    }
  }

  async stopListening(): Promise<void> {
    const subscriptions = this.#subscriptions;
    this.#subscriptions = [];
    this.listening = false;
    await Promise.all(subscriptions.map((subscription) => subscription.close()));
  }

  /**
   * Resolves once `waitMs()` has passed since the call, asking again whenever a member of `audience`
   * acknowledges its announcement. Resolves with whether anything at all was heard.
   */
  async wait(audience: Audience, waitMs: () => number): Promise<boolean> {
    const { runtime } = this.#gateway;
    const since = runtime.monotonic();
    const heardBefore = this.#heardCount;
    const over = new Deferred<void>();
    let timer: Timer | undefined;
    let timedMs = Number.POSITIVE_INFINITY;
    const check = (): void => {
      const totalMs = waitMs();
      const leftMs = since + totalMs - runtime.monotonic();
      if (leftMs <= 0) over.resolve();
      if (leftMs <= 0 || totalMs === timedMs) return;
      timer?.cancel();
      timedMs = totalMs;
      timer = runtime.after(Math.ceil(leftMs), () => {
        timedMs = Number.POSITIVE_INFINITY;
        check();
      });
    };
    const needed = audience.members.filter(({ id }) => !covers(this.of(id), audience));
    for (const { id } of needed) {
      this.#watchers.set(id, (this.#watchers.get(id) ?? new Map()).set(check, audience));
    }
    check();
    await over.promise;
    timer?.cancel();
    for (const { id } of needed) this.#unwatch(id, check);
    return this.#heardCount > heardBefore;
  }

  #unwatch(member: string, check: () => void): void {
    const watchers = this.#watchers.get(member);
    if (watchers?.delete(check) && watchers.size === 0) this.#watchers.delete(member);
  }

  #hear(message: string): void {
    const heard = decodeAcknowledgement(message);
    if (!heard) return;
    this.#heardCount++;
    if (covers(this.of(heard.member), heard)) return;
    this.#latest.set(heard.member, heard);
    for (const [check, position] of this.#watchers.get(heard.member) ?? []) {
      if (!covers(heard, position)) continue;
      this.#unwatch(heard.member, check);
      check();
    }
  }
}
