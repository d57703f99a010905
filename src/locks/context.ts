import { LRUCache } from 'lru-cache';
import { aboutKey } from '../errors.ts';
import type { Seen } from '../store/contract.ts';
import { Gateway } from '../store/gateway.ts';
import { namespace, recordName } from '../store/names.ts';
import { Wakeups } from '../store/wakeups.ts';
import type { LockSettings } from './options.ts';

type RecordKind = 'lock' | 'queue' | 'done' | 'trial';

/** What the parts of one `Locks` share. */
export class Context {
  readonly settings: LockSettings;
  readonly gateway: Gateway;
  readonly wakeups: Wakeups;
  /** The last reply about each busy queue, and when it came on the monotonic clock. */
  readonly queueReplies: LRUCache<string, { seen: Seen; at: number }> = new LRUCache({ max: 64 });
  closed = false;
  readonly #spaces: Record<RecordKind, string>;
  readonly #chores = new Set<Promise<unknown>>();

  constructor(settings: LockSettings) {
    const { prefix, reporter } = settings;
    this.settings = settings;
    this.gateway = new Gateway(settings);
    this.#spaces = {
      lock: namespace(prefix, 'l'),
      queue: namespace(prefix, 'q'),
      done: namespace(prefix, 'o'),
      trial: namespace(prefix, 'ot'),
    };
    this.wakeups = new Wakeups(this.gateway, this.#spaces.queue, reporter);
  }

  /** The store's name for one of the records of the lock `name`. */
  recordName(kind: RecordKind, name: string): string {
    return recordName(this.#spaces[kind], name);
  }

  /** Reads one of the records of the lock `name`. A failure names the lock. */
  read(kind: 'lock' | 'done', name: string): Promise<Seen> {
    return this.gateway.read(this.recordName(kind, name)).catch((error) => {
      throw aboutKey(error, name);
    });
  }

  /** Work that no caller waits for, but `close` does. Its failure is reported. */
  inBackground(work: Promise<unknown>): void {
    const chore: Promise<unknown> = work
      .catch((error) => this.settings.reporter.report(error))
      .then(() => this.#chores.delete(chore));
    this.#chores.add(chore);
  }

  async finishChores(): Promise<void> {
    while (this.#chores.size > 0) await Promise.all(this.#chores);
  }
}
