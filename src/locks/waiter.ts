import { abortable } from '../common/abort.ts';
import { randomToken } from '../common/token.ts';
import type { Watch } from '../store/wakeups.ts';
import type { Context } from './context.ts';
import { Queue } from './queue.ts';
import { pollDelayMs } from './queue-rules.ts';
import { type LockRequest, throwIfCancelled } from './request.ts';
import { type Grant, isGrant, type LockTable, type View } from './table.ts';

/** When a call began, and how long it then stood behind other callers of its own instance. */
export interface Arrival {
  readonly startedAt: number;
  readonly linedUpMs: number;
}

/** One call that found the lock taken. */
export class Waiter {
  readonly #context: Context;
  readonly #table: LockTable;
  readonly #request: LockRequest;
  readonly #arrival: Arrival;
  readonly #ticket = randomToken();
  #place = { position: Number.NaN, since: 0 };

  constructor(context: Context, table: LockTable, request: LockRequest, arrival: Arrival) {
    this.#context = context;
    this.#table = table;
    this.#request = request;
    this.#arrival = arrival;
  }

  /** Gives a grant, or what stood in the way when the time ran out. */
  async wait(first: View): Promise<Grant | View> {
    const { waitMs } = this.#request;
    const result = waitMs > 0 && this.#waitedMs() < waitMs ? await this.#queueUp(first) : first;
    return isGrant(result) || !this.#looksAbandoned(result) ? result : this.#outwait(result);
  }

  async #queueUp(first: View): Promise<Grant | View> {
    const { name, leaseMs, waitMs } = this.#request;
    const [table, ticket] = [this.#table, this.#ticket];
    throwIfCancelled(this.#context, this.#request);
    const queue = new Queue(this.#context, name, first.now);
    const watch = this.#context.wakeups.watch(ticket);
    let result: Grant | View = first;
    // Counting a pause or a slow reply on the way here would put us ahead of those who were queued first.
    let waitedMs = this.#arrival.linedUpMs;
    try {
      do {
        let view: View = result;
        const hasJoined = await queue.keep(ticket, waitedMs);
        // Either reply shows a release that came before the holder could have found us in the queue.
        if (view.record?.state === 'held') view = await table.markWanted(name, view);
        else if (hasJoined) view = await table.read(name, view);
        const blockedMs = table.blockedMs(name, view, ticket);
        if (blockedMs > 0) {
          await this.#sleep(watch, Math.min(blockedMs, this.#pollMs(queue), waitMs - this.#waitedMs()));
          [view] = await Promise.all([table.read(name, view), queue.read()]);
        }
        throwIfCancelled(this.#context, this.#request);
        result = await table.take(name, leaseMs, view, ticket);
        // A waiter that let its reservation run out is taken for dead. If it lives, it joins again.
        if (isGrant(result)) this.#context.inBackground(queue.remove(ticket, view.record?.token));
        waitedMs = this.#waitedMs();
      } while (!isGrant(result) && waitedMs < waitMs);
      return result;
    } finally {
      watch.close();
      if (!isGrant(result)) await this.#leave(queue);
    }
  }

  async #leave(queue: Queue): Promise<void> {
    await queue.remove(this.#ticket);
    await this.#table.decline(this.#request.name, this.#ticket).catch(() => {
      // A reservation runs out by itself, and the caller already has a reason to be told.
    });
  }

  /** Here a client's clock only decides whether watching is worth the time. */
  #looksAbandoned({ record, now }: View): boolean {
    const isClockless = this.#context.settings.store.clock === 'client';
    return isClockless && record !== undefined && record.state !== 'free' && record.endsAt <= now;
  }

  /**
   * Without a store clock, only watching ends a dead holder's lease, so processes that ask briefly and exit
   * would be refused for ever. They watch an overdue lease until it is renewed or over.
   */
  async #outwait(first: View): Promise<Grant | View> {
    const { name, leaseMs } = this.#request;
    const watch = this.#context.wakeups.watch(this.#ticket);
    try {
      let view = first;
      while (view.stamp === first.stamp && this.#table.blockedMs(name, view) > 0) {
        await this.#sleep(watch, Math.min(this.#context.settings.pollMs, this.#table.blockedMs(name, view)));
        view = await this.#table.read(name, view);
      }
      return await this.#table.take(name, leaseMs, view);
    } finally {
      watch.close();
    }
  }

  #pollMs(queue: Queue): number {
    const { runtime, pollMs } = this.#context.settings;
    if (this.#context.wakeups.isListening) return pollMs;
    const position = queue.entries.findIndex((entry) => entry.ticket === this.#ticket);
    if (position !== this.#place.position) this.#place = { position, since: runtime.monotonic() };
    return pollDelayMs(position, runtime.monotonic() - this.#place.since, pollMs);
  }

  async #sleep(watch: Watch, ms: number): Promise<void> {
    throwIfCancelled(this.#context, this.#request);
    await abortable(watch.sleep(Math.max(0, ms)), this.#request.signal);
    throwIfCancelled(this.#context, this.#request);
  }

  #waitedMs(): number {
    return this.#context.settings.runtime.monotonic() - this.#arrival.startedAt;
  }
}
