import { messageOf } from '../../errors.ts';
import type { Driver, Link, LinkEvents } from './driver.ts';

interface Step {
  readonly done: Promise<void>;
  readonly since: number;
}

/** The life of one link. Once it is closed, nothing more is heard from it. */
export class SubscriberConnection {
  readonly #events: LinkEvents;
  readonly #opened: Promise<void>;
  /** Each channel's last unfinished command. The next waits for it, since GLIDE may reorder the two. */
  readonly #steps = new Map<string, Step>();
  #link: Link | undefined;
  #closed = false;
  hasAnswered = false;

  constructor(driver: Driver, events: LinkEvents) {
    this.#events = events;
    this.#opened = this.#open(driver).catch(this.#lose);
  }

  /** `settled` is called when the server has the subscription or has refused it, unless the link is lost. */
  subscribe(channel: string, settled: (refusal?: Error) => void): void {
    this.#enqueue(channel, async (link) => {
      const refusal = await link.subscribe(channel).then(
        () => undefined,
        (cause) => refusalOf(channel, cause),
      );
      this.hasAnswered = true;
      if (!this.#closed) settled(refusal);
    });
  }

  unsubscribe(channel: string): void {
    this.#enqueue(channel, (link) => link.unsubscribe(channel));
  }

  /** Whether a command given before `time` is still unanswered. */
  isOverdue(time: number): boolean {
    for (const { since } of this.#steps.values()) if (since < time) return true;
    return false;
  }

  close(): void {
    this.#closed = true;
    this.#link?.close();
  }

  async #open(driver: Driver): Promise<void> {
    const link = await driver.createLink({
      message: (channel, message) => {
        if (!this.#closed) this.#events.message(channel, message);
      },
      lost: this.#lose,
    });
    this.#link = link;
    try {
      if (!this.#closed) await link.connect();
    } finally {
      if (this.#closed) link.close();
    }
  }

  #enqueue(channel: string, command: (link: Link) => Promise<unknown>): void {
    const previous = this.#steps.get(channel);
    const run = async (): Promise<void> => {
      await (previous?.done ?? this.#opened);
      if (!this.#closed) await command(this.#link as Link);
      if (this.#steps.get(channel) === step) this.#steps.delete(channel);
    };
    const step: Step = { done: run().catch(this.#lose), since: previous?.since ?? performance.now() };
    this.#steps.set(channel, step);
  }

  readonly #lose = (cause: unknown): void => {
    if (!this.#closed) this.#events.lost(cause);
  };
}

/** Any other failure is the link's, and is thrown on. */
function refusalOf(channel: string, cause: unknown): Error {
  if (!/NOPERM|permission/i.test(messageOf(cause))) throw cause;
  const advice = 'Allow it with the ACL rules +subscribe, +unsubscribe and &<prefix>*.';
  return new Error(`SUBSCRIBE to the channel ${channel} was refused. ${advice}`, { cause });
}
