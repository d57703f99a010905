import type { Call, Load, Loaded, Loss, Report, Rules } from './events.ts';
import type { Origin } from './origins.ts';

interface KeyState {
  /** Invalidations, writes and sets under way. */
  changing: number;
  /** The last time that something gave cause for another load. */
  disturbedAt: number;
  lostAt: number;
  lastLoad: { readonly load: Load; endedAt: number } | undefined;
  lastFill: Origin | undefined;
}

const LONG_AGO = Number.NEGATIVE_INFINITY;

/** One load, `minLoadIntervalMs` and `maxConcurrentLoads`. */
export class Loads {
  readonly #rules: Rules;
  readonly #report: Report;
  readonly #keys = new Map<string, KeyState>();
  readonly #running = new Map<string, number>();

  constructor(rules: Rules, report: Report) {
    this.#rules = rules;
    this.#report = report;
  }

  changeBegan({ keys, mayDrop = keys }: Call): void {
    for (const key of mayDrop) this.#state(key).changing++;
  }

  changeEnded({ keys, mayDrop = keys }: Call, at: number): void {
    for (const key of mayDrop) this.#state(key).changing--;
    this.disturb(mayDrop, at);
  }

  disturb(keys: readonly string[], at: number): void {
    for (const key of keys) this.#state(key).disturbedAt = at;
  }

  lost({ at, keys }: Loss): void {
    for (const key of keys ?? this.#keys.keys()) this.#state(key).lostAt = at;
  }

  began(load: Load): void {
    const { maxConcurrentLoads = Number.POSITIVE_INFINITY, healthy } = this.#rules;
    const running = (this.#running.get(load.process) ?? 0) + 1;
    this.#running.set(load.process, running);
    if (running > maxConcurrentLoads) this.#report('load limit', `${load.id} is load number ${running}`);
    for (const key of healthy ? load.keys : []) {
      const state = this.#state(key);
      if (this.#waitedOut(load) || this.#outlived(load, load.at)) state.disturbedAt = load.at;
      if (!this.#hasCause(load, state)) {
        this.#report('one load', `${load.id} loads ${key} at ${load.at}, after ${state.lastLoad?.load.id}`);
      }
      state.lastLoad = { load, endedAt: Number.POSITIVE_INFINITY };
    }
  }

  ended(
    load: Load,
    { at, values, abandoned, fromReplica }: Loaded,
    versions: ReadonlyMap<string, number>,
  ): void {
    this.#running.set(load.process, (this.#running.get(load.process) as number) - 1);
    const uncached = values.length === 0 || abandoned || load.ttlMs === 0 || this.#outlived(load, at);
    // A version floor may refuse what a replica gave.
    const behind = fromReplica ? values.filter(({ key, version }) => version < (versions.get(key) ?? 0)) : [];
    this.disturb(uncached ? load.keys : behind.map(({ key }) => key), at);
    for (const key of load.keys) {
      const { lastLoad } = this.#state(key);
      if (lastLoad?.load === load) lastLoad.endedAt = at;
    }
  }

  /** A load that filled had a lease, granted between the start of its read and its own start. */
  filled(key: string, fill: Origin): void {
    const state = this.#state(key);
    const last = state.lastFill;
    state.lastFill = fill;
    if (!last || last === fill) return;
    const from = Math.min(last.calledAt, fill.calledAt);
    const apartMs = Math.max(last.startedAt, fill.startedAt) - from;
    if (state.lostAt < from && apartMs + this.#rules.slackMs < (this.#rules.minLoadIntervalMs ?? 0)) {
      this.#report('load interval', `${key} was leased twice in the ${apartMs} ms from ${from}`);
    }
  }

  #hasCause(load: Load, { lastLoad, changing, disturbedAt }: KeyState): boolean {
    if (!lastLoad || changing > 0) return true;
    const { load: last, endedAt } = lastLoad;
    const ttlMs = last.ttlMs ?? this.#rules.ttlMs;
    const shortestLifeMs = this.#rules.jitterMs === undefined ? 0.9 * ttlMs : ttlMs;
    return (
      disturbedAt >= Math.min(load.calledAt, last.calledAt) ||
      load.at + this.#rules.slackMs >= endedAt + shortestLifeMs ||
      this.#outlived(last, Math.min(endedAt, load.at))
    );
  }

  #waitedOut({ at, calledAt }: Load): boolean {
    return at - calledAt + this.#rules.slackMs >= this.#rules.waitMs;
  }

  /** Its lease counts from before it began, and a fixed one cannot be relied on to its very end. */
  #outlived(load: Load, at: number): boolean {
    return at - load.calledAt + this.#rules.slackMs >= 0.9 * this.#rules.maxLoadMs;
  }

  #state(key: string): KeyState {
    const known = this.#keys.get(key);
    if (known) return known;
    const state = {
      changing: 0,
      disturbedAt: LONG_AGO,
      lostAt: LONG_AGO,
      lastLoad: undefined,
      lastFill: undefined,
    };
    this.#keys.set(key, state);
    return state;
  }
}
