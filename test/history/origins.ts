import type { Call, Load, Loaded, Loss, Pause, ReadResult, Report, Return, Rules } from './events.ts';

/** A load or `set`, as far as it concerns one key. */
export interface Origin {
  readonly kind: 'load' | 'set';
  readonly calledAt: number;
  readonly startedAt: number;
  readonly ttlMs: number;
  readonly version: number;
  readonly digest: string | undefined;
  readonly fromReplica: boolean;
  endedAt: number;
  /** The latest time at which the store can have taken the value. */
  storedBy: number;
  /** The store lost what would have kept this value out, so it counts as no older than this version. */
  excusedUpTo: number;
}

export const FROM_CACHE = new Set(['memory', 'hit', 'grace', 'stale']);
const NEVER_KEPT = new Set(['lost', 'stale', 'grace', 'timeout', 'uncached', 'unavailable']);

/** Where each value came from. Checks Same value, and that nothing is served past its lifetime. */
export class Origins {
  readonly #rules: Rules;
  readonly #report: Report;
  /** By id and key, oldest first. */
  readonly #origins = new Map<string, Origin>();
  readonly #recentSets = new Map<Origin, string>();
  /** The version that each key had when the store last lost it. */
  readonly #lostAtVersion = new Map<string, number>();

  /** By process and key. */
  readonly #sleeps = new Map<string, Set<Pause>>();

  constructor(rules: Rules, report: Report) {
    this.#rules = rules;
    this.#report = report;
  }

  get size(): number {
    return this.#origins.size;
  }

  loaded(load: Load, { at, values, fromReplica = false }: Loaded): void {
    for (const { key, version, digest } of values) {
      this.#origins.set(`${load.id} ${key}`, {
        kind: 'load',
        calledAt: load.calledAt,
        startedAt: load.at,
        ttlMs: load.ttlMs ?? this.#rules.ttlMs,
        version,
        digest,
        fromReplica,
        endedAt: at,
        // The fill is sent under a lease, which a renewal on its way may have extended once more.
        storedBy: at + 2 * this.#rules.leaseMs + (this.#rules.lateMs ?? 0),
        excusedUpTo: fromReplica ? (this.#lostAtVersion.get(key) ?? 0) : 0,
      });
    }
  }

  setCalled({ id, at, keys: [key], version = 0, digest }: Call): void {
    const origin: Origin = {
      kind: 'set',
      calledAt: at,
      startedAt: at,
      ttlMs: this.#rules.ttlMs,
      version,
      digest,
      fromReplica: false,
      endedAt: Number.POSITIVE_INFINITY,
      storedBy: Number.POSITIVE_INFINITY,
      excusedUpTo: this.#lostAtVersion.get(key) ?? 0,
    };
    this.#origins.set(`${id} ${key}`, origin);
    this.#recentSets.set(origin, key);
  }

  /** The call returned, or its process ended. */
  setEnded({ id, keys: [key] }: Call, { at, stored }: Pick<Return, 'at' | 'stored'>): Origin {
    const origin = this.#origins.get(`${id} ${key}`) as Origin;
    origin.endedAt = at;
    // Only a call that got no answer can still land.
    origin.storedBy = at + (stored === undefined ? (this.#rules.lateMs ?? 0) : 0);
    return origin;
  }

  lost({ at, keys }: Loss, versions: ReadonlyMap<string, number>): void {
    for (const key of keys ?? versions.keys()) this.#lostAtVersion.set(key, versions.get(key) ?? 0);
    for (const [origin, key] of this.#recentSets) {
      if (origin.storedBy >= at) origin.excusedUpTo = this.#lostAtVersion.get(key) ?? 0;
    }
  }

  sleptThrough({ process, keys }: Call, sleep: Pause): void {
    for (const name of keys.map((key) => `${process} ${key}`)) {
      this.#sleeps.set(name, (this.#sleeps.get(name) ?? new Set()).add(sleep));
    }
  }

  /** Judges one result of a read, and gives its origin if it has one. */
  check(call: Call, result: ReadResult, at: number): Origin | undefined {
    const { key, source, ttlMs = 0 } = result;
    const origin = this.#origins.get(`${result.origin} ${key}`);
    const fail = (promise: string, why: string) =>
      this.#report(promise, `${call.id} got ${JSON.stringify(result)}: ${why}`);
    if (!origin) return void fail('same value', 'no recent load or set of this key made it');
    if (origin.version !== result.version || origin.digest !== result.digest) {
      fail('same value', `it was made as version ${origin.version}, ${origin.digest}`);
    }
    const { jitterMs = 0, graceMs = 0, slackMs } = this.#rules;
    if (source === 'filled') origin.storedBy = Math.min(origin.storedBy, at);
    let expiresBy = origin.storedBy + origin.ttlMs + jitterMs + slackMs;
    for (const sleep of this.#sleeps.get(`${call.process} ${key}`) ?? []) {
      if (sleep.at + sleep.ms > origin.startedAt) expiresBy += sleep.ms;
    }
    const mayBeStale = source === 'stale' || source === undefined;
    const extraMs = (mayBeStale || source === 'grace' ? graceMs : 0) + (mayBeStale ? (call.staleMs ?? 0) : 0);
    if (call.at > expiresBy + extraMs) fail('lifetime', `it had expired by ${expiresBy}`);
    else if (ttlMs > 0 && call.at + ttlMs > expiresBy) fail('lifetime', `it expires by ${expiresBy}`);
    if (ttlMs > 0 && NEVER_KEPT.has(source)) fail('lifetime', 'a cache in front must not keep it');
    if (origin.ttlMs === 0 && FROM_CACHE.has(source)) fail('lifetime', 'it was not to be cached');
    return origin;
  }

  /** Forgets values that no read which began at `at` or later may get. */
  prune(at: number): void {
    const { jitterMs = 0, graceMs = 0, staleMs = 0, slackMs } = this.#rules;
    for (const [name, origin] of this.#origins) {
      if (origin.storedBy + origin.ttlMs + jitterMs + graceMs + staleMs + slackMs >= at) break;
      this.#origins.delete(name);
      this.#recentSets.delete(origin);
    }
  }
}
