import { Deferred } from '../../common/deferred.ts';
import { outsideRequests } from '../../common/outside-requests.ts';
import { messageOf } from '../../errors.ts';
import type { Subscription } from '../../store/contract.ts';
import type { Driver } from './driver.ts';
import { SubscriberConnection } from './subscriber-connection.ts';

const CHECK_INTERVAL_MS = 100;
const READY_TIMEOUT_MS = 5000;
const MIN_RECONNECT_INTERVAL_MS = 1000;
/** Short, since invalidations wait out read leases while no acknowledgements arrive. */
const MAX_RETRY_DELAY_MS = 200;

interface Channel {
  readonly listeners: Set<(message: string) => void>;
  /** Present while the server is not known to have the subscription and somebody waits for that. */
  waiting: { readonly ready: Deferred<void>; readonly since: number } | undefined;
  confirmed: boolean;
}

/** Keeps all of a store's subscriptions on one connection, and replaces that when it is lost. */
export class Subscriber {
  readonly #driver: Driver;
  readonly #channels = new Map<string, Channel>();
  #connection: SubscriberConnection | undefined;
  #checkTimer: NodeJS.Timeout | undefined;
  #lastFailure: unknown;
  #failures = 0;
  #retryAt = 0;
  #reconnectedAt = Number.NEGATIVE_INFINITY;

  constructor(driver: Driver) {
    this.#driver = driver;
  }

  subscribe(name: string, listener: (message: string) => void): Subscription {
    // The timer, the socket and `ready` all outlive the request that happens to subscribe first.
    return outsideRequests(() => this.#add(name, listener));
  }

  reconnect(): void {
    const now = performance.now();
    // A slow handshake must be allowed to end.
    if (!this.#connection?.hasAnswered || now - this.#reconnectedAt < MIN_RECONNECT_INTERVAL_MS) return;
    this.#reconnectedAt = now;
    this.#disconnect();
    outsideRequests(() => this.#connect());
  }

  #add(name: string, listener: (message: string) => void): Subscription {
    const channel = this.#channels.get(name) ?? {
      listeners: new Set(),
      waiting: undefined,
      confirmed: false,
    };
    const own = (message: string): void => listener(message);
    this.#channels.set(name, channel);
    channel.listeners.add(own);
    if (!channel.confirmed && !channel.waiting) {
      channel.waiting = { ready: new Deferred(), since: performance.now() };
      // Its subscribers may have left by the time it fails.
      channel.waiting.ready.promise.catch(() => {});
      if (this.#connection) this.#listen(this.#connection, name, channel);
    }
    const ready = channel.waiting?.ready.promise ?? Promise.resolve();
    if (!this.#checkTimer) {
      this.#checkTimer = setInterval(() => this.#check(), CHECK_INTERVAL_MS).unref();
      this.#connect();
    }
    return {
      ready,
      close: async () => {
        if (channel.listeners.delete(own) && channel.listeners.size === 0) this.#remove(name, channel);
      },
    };
  }

  #remove(name: string, channel: Channel): void {
    fail(channel, new Error('the subscription was closed before it took hold.'));
    this.#channels.delete(name);
    if (this.#channels.size > 0) {
      this.#connection?.unsubscribe(name);
      return;
    }
    clearInterval(this.#checkTimer);
    this.#checkTimer = undefined;
    this.#disconnect();
  }

  /** Not every client tells when its owner closes it, and our connection must not outlive it. */
  #check(): void {
    const now = performance.now();
    const closed = this.#driver.isClosed();
    if (closed) this.#disconnect();
    else if (this.#connection?.isOverdue(now - READY_TIMEOUT_MS)) this.#lose(new Error('no answer.'));
    else if (!this.#connection && now >= this.#retryAt) this.#connect();

    for (const channel of this.#channels.values()) {
      if (!channel.waiting) continue;
      if (closed) fail(channel, new Error('the client is closed, or was never connected.'));
      else if (now - channel.waiting.since > READY_TIMEOUT_MS) {
        const cause = this.#lastFailure;
        const message = `SUBSCRIBE was not confirmed within ${READY_TIMEOUT_MS} ms`;
        fail(channel, new Error(cause ? `${message}: ${messageOf(cause)}` : `${message}.`, { cause }));
      }
    }
  }

  #connect(): void {
    if (this.#driver.isClosed()) return;
    const connection = new SubscriberConnection(this.#driver, {
      message: (name, message) => {
        for (const listener of this.#channels.get(name)?.listeners ?? []) listener(message);
      },
      lost: (cause) => this.#lose(cause),
    });
    this.#connection = connection;
    for (const [name, channel] of this.#channels) this.#listen(connection, name, channel);
  }

  #listen(connection: SubscriberConnection, name: string, channel: Channel): void {
    connection.subscribe(name, (refusal) => {
      if (refusal) return fail(channel, refusal);
      this.#failures = 0;
      this.#lastFailure = undefined;
      channel.confirmed = true;
      channel.waiting?.ready.resolve();
      channel.waiting = undefined;
    });
  }

  #lose(cause: unknown): void {
    this.#disconnect();
    this.#lastFailure = cause;
    const delayMs = Math.min(this.#failures++ * CHECK_INTERVAL_MS, MAX_RETRY_DELAY_MS);
    this.#retryAt = performance.now() + delayMs;
  }

  #disconnect(): void {
    if (!this.#connection) return;
    this.#connection.close();
    this.#connection = undefined;
    for (const channel of this.#channels.values()) channel.confirmed = false;
  }
}

function fail(channel: Channel, error: Error): void {
  channel.waiting?.ready.reject(error);
  channel.waiting = undefined;
}
