import { randomToken } from '../../common/token.ts';
import type { Records } from './records.ts';
import { isCrossSlot } from './slots.ts';

/** The chance that all of them land on one of two shards is 1 in 32,768. */
const PROBES = 16;
/** A check on a connection that has fallen silent may never end. */
const SHARE_CHECK_MS = 1000;

const SHARDING_PROXY =
  'a proxy spreads the keys over several servers, but sends a whole script to one of them, so locks and ' +
  'invalidations would miss their records. Use one server, or a Cluster.';

/**
 * Refuses a proxy such as twemproxy. A cluster, and a proxy that behaves like one, refuses a script whose keys
 * live apart. This kind runs it where its first key lives, and the other keys look absent there.
 */
export class ProxyCheck {
  readonly #records: Records;
  #hasPassed = false;
  #running: { readonly done: Promise<void>; readonly until: number } | undefined;

  constructor(records: Records) {
    this.#records = records;
  }

  /** Holds back the reply to a request about `name` until the check has passed once. */
  vouchFor<T>(name: string, reply: Promise<T>): Promise<T> {
    if (this.#hasPassed) return reply;
    const now = performance.now();
    if (!this.#running || now >= this.#running.until)
      this.#running = { done: this.#run(name), until: now + SHARE_CHECK_MS };
    return Promise.all([reply, this.#running.done]).then(([results]) => results);
  }

  async #run(name: string): Promise<void> {
    // They start with a real name, so that ACL rules allow them.
    const names = Array.from({ length: PROBES }, () => name + randomToken());
    const together = this.#records.incarnationAt(names);
    const apart = Promise.all(names.map((each) => this.#records.incarnationAt([each])));
    // Behind a cluster nothing awaits it.
    apart.catch(() => {});
    try {
      await together;
      if (new Set(await apart).size > 1) throw new Error(SHARDING_PROXY);
    } catch (error) {
      if (!isCrossSlot(error)) throw error;
    } finally {
      this.#running = undefined;
    }
    this.#hasPassed = true;
  }
}
