import { randomToken } from '../../common/token.ts';
import type { Audience, Bus, Position, Subscription } from '../../store/contract.ts';

interface MemberList {
  readonly epoch: string;
  sequence: number;
  readonly leaseEnds: Map<string, number>;
}

/** A bus within one process. It loses nothing, so a list exists exactly while it has members. */
export class InProcessBus implements Bus {
  readonly #listeners = new Map<string, Set<(message: string) => void>>();
  readonly #lists = new Map<string, MemberList>();

  hasList(group: string): boolean {
    return this.#lists.has(group);
  }

  async publish(channel: string, message: string): Promise<void> {
    for (const listener of this.#listeners.get(channel) ?? []) {
      void Promise.resolve(message).then(listener);
    }
  }

  subscribe(channel: string, listener: (message: string) => void): Subscription {
    const listeners = this.#listeners.get(channel) ?? new Set();
    const own = (message: string): void => {
      if (listeners.has(own)) listener(message);
    };
    this.#listeners.set(channel, listeners.add(own));
    return {
      ready: Promise.resolve(),
      close: async () => {
        if (listeners.delete(own) && listeners.size === 0) this.#listeners.delete(channel);
      },
    };
  }

  reconnect(): void {
    // There is no connection to replace.
  }

  async renew(group: string, member: string, leaseMs: number): Promise<Position> {
    const list = this.#listOf(group);
    this.#lists.set(group, list);
    list.leaseEnds.set(member, Date.now() + leaseMs);
    return { epoch: list.epoch, sequence: list.sequence };
  }

  async announce(group: string, message: string, create: boolean): Promise<Audience | undefined> {
    if (!create && !this.hasList(group)) return undefined;
    const list = this.#listOf(group);
    const sequence = ++list.sequence;
    void this.publish(group, `${list.epoch} ${sequence} ${message}`);
    const now = Date.now();
    for (const [id, end] of list.leaseEnds) if (end <= now) list.leaseEnds.delete(id);
    const members = [...list.leaseEnds].map(([id, end]) => ({ id, leftMs: end - now }));
    return { epoch: list.epoch, sequence, members, listAgeMs: Number.POSITIVE_INFINITY };
  }

  async leave(group: string, member: string): Promise<void> {
    const leaseEnds = this.#lists.get(group)?.leaseEnds;
    if (leaseEnds?.delete(member) && leaseEnds.size === 0) this.#lists.delete(group);
  }

  #listOf(group: string): MemberList {
    return this.#lists.get(group) ?? { epoch: randomToken(), sequence: 0, leaseEnds: new Map() };
  }
}
