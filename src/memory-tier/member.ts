import type { Reporter } from '../common/reporter.ts';
import type { Timer } from '../common/runtime.ts';
import { randomToken } from '../common/token.ts';
import { StoreError } from '../errors.ts';
import type { Bus, Position, Subscription } from '../store/contract.ts';
import type { Gateway } from '../store/gateway.ts';
import {
  channelOf,
  commonChannel,
  decodeAnnouncement,
  EVERYTHING,
  encodeAcknowledgement,
  encodeProbe,
  GONE,
  type Notice,
} from './messages.ts';
import { OUTSIDE, onAnnouncement, onRenewal, READ_LEASE_MS, type Standing } from './read-lease-rules.ts';

const RENEW_EVERY_MS = READ_LEASE_MS / 4;
/** Unanswered probes, one for each renewal period, after which the subscriber's connection is replaced. */
const PROBES_PER_CONNECTION = 4;

export interface MemberParts {
  readonly gateway: Gateway;
  readonly group: string;
  readonly reporter: Reporter;
  readonly drop: (notice: Notice) => void;
  /** Called whenever an attempt to get or keep the lease has ended, well or not. */
  readonly onAttempt: () => void;
}

/**
 * Holds a process's read lease: applies and acknowledges announcements, and renews. It joins only after
 * hearing its own probe, since a member that cannot hear would make every invalidation wait for it.
 */
export class Member {
  /** New at each joining, so that a late farewell cannot speak for the next membership. */
  id: string = randomToken();
  standing: Standing = OUTSIDE;
  readonly #parts: MemberParts;
  readonly #bus: Bus;
  #subscription: Subscription | undefined;
  #subscribed = false;
  #hears = false;
  #unansweredProbes = 0;
  #renewal: Promise<void> | undefined;
  #timer: Timer | undefined;
  #closed = false;

  constructor(parts: MemberParts) {
    this.#parts = parts;
    this.#bus = parts.gateway.store.bus as Bus;
  }

  /** Takes the next step towards holding the lease, and goes on by itself from there. */
  step(): void {
    if (this.#closed || this.#renewal) return;
    this.#timer?.cancel();
    if (this.#hears) {
      this.#renewal = this.#renew().then(() => {
        this.#renewal = undefined;
        this.#stepLater();
      });
      return;
    }
    if (this.#subscription) this.#probe();
    else this.#subscribe();
    this.#stepLater();
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#timer?.cancel();
    this.standing = OUTSIDE;
    // A renewal that landed after the farewell would put this member back on the list.
    await this.#renewal;
    if (this.#hears) await this.#leave(false);
    await this.#subscription?.close();
  }

  #stepLater(): void {
    if (!this.#closed)
      this.#timer = this.#parts.gateway.runtime.inBackground(RENEW_EVERY_MS, () => this.step());
  }

  #subscribe(): void {
    const subscription = this.#bus.subscribe(this.#parts.group, (message) => this.#hear(message));
    this.#subscription = subscription;
    subscription.ready.then(
      () => {
        this.#subscribed = true;
        // Probes that were never sent must not count against a connection that was slow to open.
        this.#unansweredProbes = 0;
        this.step();
      },
      (cause) => {
        this.#subscription = undefined;
        void subscription.close();
        this.#fail(this.#parts.gateway.wrap(cause));
      },
    );
  }

  /** Only a new subscription's `ready` tells why the bus cannot connect. */
  #subscribeAgain(): void {
    const old = this.#subscription;
    this.#subscribed = false;
    this.#subscribe();
    // Closed second, or the bus would drop the connection that it is opening.
    void old?.close();
  }

  #probe(): void {
    const { group, gateway } = this.#parts;
    if (++this.#unansweredProbes > PROBES_PER_CONNECTION) {
      this.#unansweredProbes = 0;
      this.#bus.reconnect();
      if (this.#subscribed) this.#subscribeAgain();
      const message = `No messages arrive from the ${gateway.store.label} store; the memory tier is off until they do. They use a second connection: check its login, the network, and the server's limit on clients.`;
      this.#fail(new StoreError('STORE_UNAVAILABLE', message));
    }
    if (this.#subscribed) void this.#publish(group, encodeProbe(this.id), true);
  }

  #hear(message: string): void {
    const { group, drop } = this.#parts;
    if (this.#closed) return;
    const heard = decodeAnnouncement(message);
    if (!heard) {
      if (this.#hears || message !== encodeProbe(this.id)) return;
      this.#hears = true;
      this.#unansweredProbes = 0;
      this.step();
      return;
    }
    const [standing, verdict] = onAnnouncement(this.standing, {
      epoch: heard.epoch,
      sequence: heard.sequence,
    });
    drop(verdict === 'reset' ? EVERYTHING : heard.notice);
    this.standing = standing;
    if (verdict === 'stray') return;
    this.#acknowledge(
      verdict === 'in-step' && heard.from ? channelOf(group, heard.from) : commonChannel(group),
    );
  }

  async #renew(): Promise<void> {
    const { gateway, group, drop, onAttempt } = this.#parts;
    const askedAt = { monotonic: gateway.runtime.monotonic(), wall: gateway.runtime.wall() };
    try {
      const reply = await gateway.call(group, () => this.#bus.renew(group, this.id, READ_LEASE_MS), true);
      if (this.#closed) return;
      const [standing, verdict] = onRenewal(this.standing, reply, askedAt);
      if (verdict !== 'in-step') drop(EVERYTHING);
      this.standing = standing;
      if (verdict === 'reset') this.#acknowledge(commonChannel(group));
      if (verdict === 'deaf') await this.#leave(true);
      onAttempt();
    } catch (error) {
      this.#fail(error);
    }
  }

  /** The farewell follows the leaving, so that it reaches everybody who still found this member listed. */
  async #leave(background: boolean): Promise<void> {
    const { gateway, group } = this.#parts;
    const member = this.id;
    this.id = randomToken();
    this.#hears = false;
    await gateway
      .call(group, () => this.#bus.leave(group, member), background)
      .catch((error) => this.#fail(error));
    await this.#publish(
      commonChannel(group),
      encodeAcknowledgement({ member, epoch: GONE, sequence: 0 }),
      background,
    );
  }

  #acknowledge(channel: string): void {
    void this.#publish(
      channel,
      encodeAcknowledgement({ member: this.id, ...(this.standing.applied as Position) }),
      true,
    );
  }

  #publish(channel: string, message: string, background: boolean): Promise<void> {
    const { gateway, group } = this.#parts;
    return gateway
      .call(group, () => this.#bus.publish(channel, message), background)
      .catch((error) => this.#fail(error));
  }

  #fail(error: unknown): void {
    if (!this.#closed) this.#parts.reporter.report(error);
    this.#parts.onAttempt();
  }
}
