import type { Report } from '../../history/events.ts';
import type { Free, Hold } from './events.ts';
import type { Spans } from './spans.ts';

const TENURES_KEPT = 16;

interface Tenure {
  readonly first: Hold;
  until: number;
}

/** One holder, and rising fences. A killed holder keeps what it was promised. */
export class LockChecker {
  grants = 0;
  /** Grants that overlapped another because the store had lost it. */
  readonly grantedTwice = new Set<string>();
  readonly #losses: Spans;
  readonly #report: Report;
  readonly #tenures = new Map<string, Tenure[]>();

  constructor(losses: Spans, report: Report) {
    this.#losses = losses;
    this.#report = report;
  }

  push(event: Hold | Free): void {
    const tenures = this.#tenures.get(event.name) ?? [];
    const known = tenures.find(({ first }) => first.id === event.id);
    if (event.type === 'free') {
      if (known) known.until = event.at;
      return;
    }
    const tenure = known ?? { first: event, until: event.until };
    tenure.until = Math.max(tenure.until, event.until);
    for (const other of tenures) {
      if (other !== tenure && other.until > event.at) this.#overlapped(other.first, tenure.first);
      if (!known) this.#checkFences(other.first, event);
    }
    if (known) return;
    this.grants++;
    const kept = tenures.filter(({ until }, i) => until > event.at || i >= tenures.length - TENURES_KEPT);
    this.#tenures.set(event.name, [...kept, tenure]);
  }

  #overlapped(one: Hold, other: Hold): void {
    if (this.#lossBetween(one, other)) this.grantedTwice.add([one.id, other.id].sort().join());
    else this.#report('one holder', JSON.stringify([one, other]));
  }

  /** Across a loss, two grants that were asked for at the same time may arrive in either order. */
  #checkFences(earlier: Hold, later: Hold): void {
    if (later.fence > earlier.fence) return;
    const unordered = later.askedAt <= earlier.at && this.#lossBetween(earlier, later);
    if (unordered && later.fence !== earlier.fence) return;
    this.#report('rising fence', JSON.stringify([earlier, later]));
  }

  #lossBetween(one: Hold, other: Hold): boolean {
    return this.#losses.touch(Math.min(one.askedAt, other.askedAt), Math.max(one.at, other.at));
  }
}
