import { HistoryChecker } from '../../history/checker.ts';
import type { Commit, Return, Rules, Violation } from '../../history/events.ts';
import { type ChaosEvent, type Edge, SET_ID } from './events.ts';
import { LockChecker } from './lock-checker.ts';
import { Spans } from './spans.ts';

const EXAMPLES_KEPT = 3;

export type Tally = Record<string, number>;

export function count(tally: Tally, name: string, by = 1): void {
  tally[name] = (tally[name] ?? 0) + by;
}

export interface Verdict {
  /** Cache calls whose outcome was judged, and lock grants. A `getMany` is one. */
  readonly operations: number;
  /** Calls by kind, reads by source, and how often an edge applied. */
  readonly counts: Tally;
  readonly broken: Tally;
  readonly examples: Violation[];
}

/** Hands each cache's history to a checker of its own, and tells it where the manual's edges apply. */
export class Judge {
  readonly #rules: Record<string, Rules>;
  readonly #checkers = new Map<string, HistoryChecker>();
  readonly #edges = { loss: new Spans(), skew: new Spans() };
  readonly #locks: LockChecker;
  /** The writes and sets under way. */
  readonly #changes = new Map<string, { readonly at: number; readonly keys: readonly string[] }>();
  readonly #counts: Tally = {};
  readonly #broken: Tally = {};
  readonly #examples: Violation[] = [];
  #calls = 0;

  constructor(rules: Record<string, Rules>) {
    this.#rules = rules;
    this.#locks = new LockChecker(this.#edges.loss, (promise, detail) => this.#report(promise, detail));
    for (const [cache, own] of Object.entries(rules)) {
      const report = (promise, detail) => this.#report(promise, `${cache}: ${detail}`);
      this.#checkers.set(cache, new HistoryChecker(own, report));
    }
  }

  get verdict(): Verdict {
    const { grants, grantedTwice } = this.#locks;
    return {
      operations: this.#calls + grants,
      counts: { ...this.#counts, 'lock grant': grants, 'edge: lock granted twice': grantedTwice.size },
      broken: this.#broken,
      examples: this.#examples,
    };
  }

  push(event: ChaosEvent): void {
    if (event.type === 'hold' || event.type === 'free') this.#locks.push(event);
    else if (event.type === 'problem') this.#report(event.promise, event.detail);
    else if (event.type === 'edge') this.#edge(event);
    else if (!event.cache) for (const checker of this.#checkers.values()) checker.push(event);
    else {
      const checker = this.#checkers.get(event.cache);
      if (event.type === 'call') {
        count(this.#counts, event.op);
        if (event.op === 'write' || event.op === 'set') this.#changes.set(event.id, event);
      } else if (event.type === 'return') this.#returning(checker, event);
      checker.push(event.type === 'commit' && event.write ? this.#underLease(event, event.cache) : event);
    }
  }

  finish(): void {
    for (const checker of this.#checkers.values()) checker.finish();
  }

  #edge({ at, edge, begins }: Edge): void {
    this.#edges[edge].mark(at, begins);
    if (edge === 'loss') this.push({ type: 'loss', at });
  }

  /** A write lease covers a commit unless it may have run out, been lost, or been read by a skewed clock. */
  #underLease(commit: Commit, cache: string): Commit {
    const since = this.#changes.get(commit.write).at;
    const leaseInDoubt =
      commit.at - since > this.#rules[cache].leaseMs ||
      Object.values(this.#edges).some((spans) => spans.touch(since, commit.at));
    if (leaseInDoubt) count(this.#counts, 'edge: write lease in doubt');
    return { ...commit, leaseInDoubt };
  }

  #returning(checker: HistoryChecker, { at, id, error, results = [] }: Return): void {
    this.#calls++;
    if (error) count(this.#counts, `error: ${error.slice(0, 40)}`);
    for (const { source } of results) if (source) count(this.#counts, `source: ${source}`);
    // An evicting server does not say what it drops. That matters only to a late `set`, whose floor may be gone.
    if (this.#edges.loss.isOpen) {
      const fromSets = results.filter(({ origin }) => origin.startsWith(SET_ID)).map(({ key }) => key);
      const keys = id.startsWith(SET_ID) ? this.#changes.get(id).keys : fromSets;
      if (keys.length > 0) checker.push({ type: 'loss', at, keys });
    }
    this.#changes.delete(id);
  }

  #report(promise: string, detail: string): void {
    count(this.#broken, promise);
    if (this.#broken[promise] <= EXAMPLES_KEPT) this.#examples.push({ promise, detail });
  }
}
