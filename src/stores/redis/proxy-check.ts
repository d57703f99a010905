import { randomToken } from '../../common/token.ts';
import { INCARNATION_LENGTH } from './envelope.ts';
import { isCrossSlot } from './slots.ts';

/** The chance that all of them land on one of two shards is 1 in 32,768. */
const PROBES = 16;
const INCARNATIONS_REMEMBERED = 64;
/** A check on a connection that has fallen silent may never end. */
const SHARE_CHECK_MS = 1000;

const SHARDING_PROXY =
  'a proxy spreads the keys over several servers, but sends a whole script to one of them, so locks and ' +
  'invalidations would miss their records. Use one server, or a Cluster.';

/** Gives the incarnation of the node that runs a script on these names. */
type Probe = (names: readonly string[]) => Promise<string>;

/**
 * Refuses a proxy such as twemproxy. A cluster, and a proxy that behaves like one, refuses a script whose keys
 * live apart. This kind runs it where its first key lives, and the other keys look absent there.
 *
 * A single primary never goes back to an earlier incarnation, so it is never probed.
 */
export class ProxyCheck {
  readonly #probe: Probe;
  /** The latest comes first. */
  #incarnations: string[] = [];
  #isSuspect = false;
  #check: { readonly isRefused: Promise<boolean>; readonly until: number } | undefined;

  constructor(probe: Probe) {
    this.#probe = probe;
  }

  /** Call it with what the node says of itself in each reply. */
  notice(origin: string): void {
    const incarnation = origin.slice(0, INCARNATION_LENGTH);
    if (incarnation === this.#incarnations[0]) return;
    this.#isSuspect ||= this.#incarnations.includes(incarnation);
    this.#incarnations = [...new Set([incarnation, ...this.#incarnations])].slice(0, INCARNATIONS_REMEMBERED);
  }

  /** Sends a request about `name`, unless probes show such a proxy. A cluster's CROSSSLOT passes through. */
  guard<T>(name: string, send: () => Promise<T>): Promise<T> {
    if (!this.#isSuspect) return send();
    const now = performance.now();
    if (!this.#check || now >= this.#check.until)
      this.#check = { isRefused: this.#findsShards(name).catch(inconclusive), until: now + SHARE_CHECK_MS };
    const check = this.#check;
    return check.isRefused.then((isRefused) => {
      if (isRefused) throw new Error(SHARDING_PROXY);
      if (this.#check === check) [this.#check, this.#isSuspect] = [undefined, false];
      return send();
    });
  }

  /** Whether a script about `name` reaches every record: not where slots are checked. Rejects behind such a proxy. */
  async reachesAll(name: string): Promise<boolean> {
    try {
      if (await this.#findsShards(name)) throw new Error(SHARDING_PROXY);
      return true;
    } catch (error) {
      if (isCrossSlot(error)) return false;
      throw error;
    }
  }

  async #findsShards(name: string): Promise<boolean> {
    // They start with a real name, so that ACL rules allow them.
    const names = Array.from({ length: PROBES }, () => name + randomToken());
    await this.#probe(names);
    return new Set(await Promise.all(names.map((each) => this.#probe([each])))).size > 1;
  }
}

/** Only CROSSSLOT shows anything. The next return to an earlier incarnation brings another check. */
function inconclusive(error: unknown): false {
  if (isCrossSlot(error)) throw error;
  return false;
}
