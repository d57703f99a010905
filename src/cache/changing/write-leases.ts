import { checkKeys, MAX_WAIT_MS } from '../../common/checks.ts';
import type { Timer } from '../../common/runtime.ts';
import { randomToken } from '../../common/token.ts';
import { ArgumentError, LeaseLostError } from '../../errors.ts';
import type { Seen } from '../../store/contract.ts';
import { type Rule, UNSEEN } from '../entries.ts';
import { beginWrite, endWrite, UNVERSIONED } from '../entry/change-rules.ts';
import type { Policy } from '../entry/entry.ts';
import type { Parts } from '../parts.ts';
import type { WriteContext } from '../types.ts';
import { attemptEach, attemptInPasses, conclude } from './landing.ts';
import type { Owed } from './owed.ts';

/** The writer is told that its lease is lost when this share of it has passed without a renewal. */
const TRUSTED_SHARE = 0.9;
/** Taking or renewing a lease on more keys may outlast `leaseMs`, so the lease grows with their number. */
const KEYS_PER_LEASE_TIME = 4000;

/** Runs changes under write leases. */
export class WriteLeases {
  readonly #parts: Parts;
  readonly #owed: Owed;
  /** The last update of each key. They take turns, so writers of a hot key do not fight each other. */
  readonly #tails = new Map<string, Promise<unknown>>();
  /** The update that waits its turn. Later rules join it, since each update rewrites the list of writers. */
  readonly #next = new Map<string, { readonly rules: Rule[]; readonly updated: Promise<Seen> }>();

  constructor(parts: Parts, owed: Owed) {
    this.#parts = parts;
    this.#owed = owed;
  }

  async write<T>(
    keys: readonly string[],
    change: (context: WriteContext) => T | PromiseLike<T>,
    proceed: boolean,
  ): Promise<T> {
    const { reporter } = this.#parts.settings;
    const lease = new WriteLease(this.#parts, this.#owed, (key, rule) => this.#update(key, rule), proceed);
    let changing = false;
    try {
      await lease.add(keys);
      changing = true;
      return await change({
        add: async (more) => lease.add(checkKeys(more)),
        get signal(): AbortSignal {
          return lease.signal;
        },
      });
    } finally {
      // A change that threw may still have committed, so it is invalidated too.
      await lease
        .end((failed) => changing && this.#owed.addKeys(failed, UNVERSIONED))
        .catch((error) => changing && reporter.report(error));
    }
  }

  #update(key: string, rule: Rule): Promise<Seen> {
    const { entries } = this.#parts;
    const next = this.#next.get(key);
    if (next) {
      next.rules.push(rule);
      return next.updated;
    }
    const rules = [rule];
    const apply = (): Promise<Seen> => {
      this.#next.delete(key);
      return entries.update(entries.nameOf(key), UNSEEN, (entry, now, seen) =>
        rules.reduce((before, each) => each(before, now, seen) ?? before, entry),
      );
    };
    const updated = this.#tails.get(key)?.then(apply) ?? apply();
    if (this.#tails.has(key)) this.#next.set(key, { rules, updated });
    const forget = (): boolean => this.#tails.get(key) === tail && this.#tails.delete(key);
    const tail: Promise<unknown> = updated.then(forget, forget);
    this.#tails.set(key, tail);
    return updated;
  }
}

/** One change's write lease on its keys, renewed until it ends. */
class WriteLease {
  readonly #keys = new Set<string>();
  readonly #id = randomToken();
  readonly #parts: Parts;
  readonly #owed: Owed;
  readonly #update: (key: string, rule: Rule) => Promise<Seen>;
  readonly #proceed: boolean;
  /** The cache's settings, with this lease's own length. */
  #policy: Policy;
  #abort: AbortController | undefined;
  #renewal: Timer;
  #expiry: Timer;
  #ended = false;
  /** Some key has been found without the lease, so its old value may have been cached meanwhile. */
  #hasLapsed = false;

  constructor(
    parts: Parts,
    owed: Owed,
    update: (key: string, rule: Rule) => Promise<Seen>,
    proceed: boolean,
  ) {
    this.#owed = owed;
    this.#parts = parts;
    this.#update = update;
    this.#proceed = proceed;
    this.#policy = parts.settings;
    this.#renewal = this.#renewLater();
    this.#expiry = this.#expireAfter(0, this.#policy);
  }

  get signal(): AbortSignal {
    this.#abort ??= new AbortController();
    return this.#abort.signal;
  }

  /** Resolves once nothing is cached for the keys, in the store or in any memory tier. */
  async add(keys: readonly string[]): Promise<void> {
    if (this.#ended)
      throw new ArgumentError('add() was called after its write had ended. Await it inside change.');
    const { settings } = this.#parts;
    if (this.#lengthenFor(this.#keys.size + keys.length)) {
      // The keys that are covered already must last while the new ones are added.
      await this.#renew();
      return this.add(keys);
    }
    for (const key of keys) this.#keys.add(key);
    try {
      const begin: Rule = (entry, now) => beginWrite(entry, now, this.#id, this.#policy);
      // All at once: a renewal would take a key that has not begun for one whose lease had lapsed.
      await conclude(this.#owed, 'keys', keys, await attemptEach(keys, (key) => this.#update(key, begin)));
    } catch (error) {
      if (!this.#proceed) throw error;
      settings.reporter.report(error);
    }
  }

  async end(owe: (failed: readonly string[]) => void): Promise<void> {
    const { settings, nesting } = this.#parts;
    this.#ended = true;
    this.#renewal.cancel();
    this.#expiry.cancel();
    const keys = [...this.#keys];
    const end: Rule = (entry, now) => endWrite(entry, now, this.#id, settings);
    const mayBeRebuilt = (): Promise<boolean> | false => this.#hasLapsed && nesting.isInUse();
    const outcomes = await attemptInPasses(keys, (key) => this.#updateHeld(key, end), mayBeRebuilt);
    await conclude(this.#owed, 'keys', keys, outcomes, owe);
  }

  /** Updates a key that should have the lease, and notes if it has not. */
  async #updateHeld(key: string, rule: Rule, onLapse?: () => void): Promise<Seen> {
    let isHeld = false;
    const seen = await this.#update(key, (entry, ...rest) => {
      isHeld = entry.writers?.some((writer) => writer.id === this.#id) ?? false;
      return rule(entry, ...rest);
    });
    this.#hasLapsed ||= !isHeld;
    if (!isHeld) onLapse?.();
    return seen;
  }

  /** Whether the lease had to grow. It doubles, so that many small additions cause few renewals. */
  #lengthenFor(keyCount: number): boolean {
    const { settings, gateway } = this.#parts;
    const keysPerLeaseTime = Math.min(KEYS_PER_LEASE_TIME, gateway.maxWritesInFlight);
    if (keyCount <= keysPerLeaseTime) return false;
    const doublings = Math.ceil(Math.log2(keyCount / keysPerLeaseTime));
    const leaseMs = Math.min(settings.leaseMs * 2 ** doublings, MAX_WAIT_MS);
    if (leaseMs <= this.#policy.leaseMs) return false;
    this.#policy = { ...settings, leaseMs };
    return true;
  }

  #renewLater(): Timer {
    const { runtime } = this.#parts.settings;
    return runtime.inBackground(Math.ceil(this.#policy.leaseMs / 3), () => void this.#renew());
  }

  #expireAfter(elapsedMs: number, { leaseMs }: Policy): Timer {
    const { runtime } = this.#parts.settings;
    return runtime.inBackground(Math.max(0, leaseMs * TRUSTED_SHARE - elapsedMs), () => this.#lose());
  }

  async #renew(): Promise<void> {
    const { settings, announcer } = this.#parts;
    const askedAt = settings.runtime.monotonic();
    const policy = this.#policy;
    const lapsed: string[] = [];
    const renew: Rule = (entry, now) => beginWrite(entry, now, this.#id, policy);
    const renewOne = (key: string): Promise<Seen> => this.#updateHeld(key, renew, () => lapsed.push(key));
    try {
      await Promise.all([...this.#keys].map(renewOne));
      if (this.#ended) return;
      this.#expiry.cancel();
      this.#expiry = this.#expireAfter(settings.runtime.monotonic() - askedAt, policy);
      if (lapsed.length > 0) {
        // Values may have been cached during the lapse. The store has now dropped them; memory has not.
        this.#lose();
        announcer.announce({ keys: lapsed })?.catch((error) => settings.reporter.report(error));
      }
    } catch (error) {
      settings.reporter.report(error);
    }
    this.#renewal.cancel();
    if (!this.#ended) this.#renewal = this.#renewLater();
  }

  /** A writer that chose to proceed without the store has accepted what the signal warns of. */
  #lose(): void {
    if (this.#proceed || this.#keys.size === 0) return;
    this.#abort ??= new AbortController();
    this.#abort.abort(new LeaseLostError('The write lease was lost while the change was running.'));
  }
}
