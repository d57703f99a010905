import { now } from '../judging/events.ts';

const FLUSH_EVERY_MS = 40;

/**
 * Stamps a worker's events and sends them to the judge. A kill loses the unsent ones, so whatever another
 * process could come to know of (a value, a released lock) must be `sent` before it can.
 */
export class Journal {
  readonly process: string;
  readonly #timer = setInterval(() => void this.sent(), FLUSH_EVERY_MS);
  #events: object[] = [];
  #sending: Promise<void> | undefined;
  #serial = 0;

  constructor(process: string) {
    this.process = process;
  }

  nextId(): string {
    return `${this.process}.${++this.#serial}`;
  }

  record(event): number {
    event.at ??= now();
    this.#events.push(event);
    return event.at;
  }

  problem(promise: string, error): void {
    const detail = `${this.process}: ${error?.stack ?? error}\n${error?.cause?.stack ?? ''}`;
    this.record({ type: 'problem', promise, detail });
  }

  /** Resolves once the kernel has every event so far. */
  sent(): Promise<void> {
    this.#sending ??= new Promise((resolve) => {
      setImmediate(() => {
        const message = { events: JSON.stringify(this.#events), completeTo: now() };
        this.#events = [];
        this.#sending = undefined;
        process.send(message, () => resolve());
      });
    });
    return this.#sending;
  }

  close(): Promise<void> {
    clearInterval(this.#timer);
    return this.sent();
  }
}
