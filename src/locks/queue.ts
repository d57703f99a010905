import { StoreError } from '../errors.ts';
import { absent, type Seen } from '../store/contract.ts';
import type { Context } from './context.ts';
import {
  decodeQueue,
  entryFor,
  FRESH_MS,
  joined,
  type QueueEntry,
  queueDraft,
  without,
} from './queue-rules.ts';

/** One lock's queue in the store. It is advisory, so a failure to read or change it fails no call. */
export class Queue {
  readonly #context: Context;
  readonly #name: string;
  #seen: Seen;

  /** It starts from a fresh reply, or else guesses that the queue is empty at the store's time `now`. */
  constructor(context: Context, lockName: string, now = 0) {
    this.#context = context;
    this.#name = context.recordName('queue', lockName);
    const last = context.queueReplies.get(this.#name);
    this.#seen = last && context.settings.runtime.monotonic() - last.at < FRESH_MS ? last.seen : absent(now);
  }

  /** As last seen. */
  get entries(): QueueEntry[] {
    return decodeQueue(this.#seen.data, this.#seen.now);
  }

  async read(): Promise<QueueEntry[]> {
    await this.#learn(this.#context.gateway.read(this.#name));
    return this.entries;
  }

  /** Asks the store. Unlike the other methods, it rejects if that fails. */
  async holds(ticket: string): Promise<boolean> {
    const { data, now } = await this.#context.gateway.read(this.#name);
    return decodeQueue(data, now).some((entry) => entry.ticket === ticket);
  }

  /** Enters the queue, or stays in it. True if that took a write. */
  async keep(ticket: string, waitedMs: number): Promise<boolean> {
    const { pollMs, store } = this.#context.settings;
    const before = this.#seen;
    await this.#change((entries, now) =>
      joined(entries, entryFor(ticket, pollMs, waitedMs, now), store.clock),
    );
    return this.#seen !== before;
  }

  remove(...tickets: (string | undefined)[]): Promise<void> {
    return this.#change((entries) => without(entries, tickets));
  }

  #change(rule: (entries: QueueEntry[], now: number) => QueueEntry[] | undefined): Promise<void> {
    // Redis without INFO takes only durable records. In-process, one would take the room of a lock.
    const durable = !this.#context.settings.store.local;
    const updating = this.#context.gateway.update(this.#seen, ({ data, stamp, now }) => {
      const entries = rule(decodeQueue(data, now), now);
      return entries && { name: this.#name, expected: stamp, draft: queueDraft(entries, durable) };
    });
    return this.#learn(updating);
  }

  async #learn(reply: Promise<Seen>): Promise<void> {
    try {
      const seen = await reply;
      if (seen === this.#seen) return;
      this.#seen = seen;
      this.#context.queueReplies.set(this.#name, { seen, at: this.#context.settings.runtime.monotonic() });
    } catch (error) {
      const isCrowded = error instanceof StoreError && error.code === 'STORE_CONTENDED';
      if (!isCrowded) this.#context.settings.reporter.report(error);
    }
  }
}
