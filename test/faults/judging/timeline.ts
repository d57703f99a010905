import type { ChaosEvent } from './events.ts';

interface Source {
  readonly queue: ChaosEvent[];
  /** It has delivered every event before this time. */
  completeTo: number;
}

/** Merges the ordered events of several processes. An event is let out once none can come before it. */
export class Timeline {
  readonly #sources = new Map<string, Source>();

  /** The source must not be known later than the time of its first event. */
  add(name: string, events: ChaosEvent[], completeTo: number): void {
    const source = this.#sources.get(name) ?? { queue: [], completeTo };
    this.#sources.set(name, source);
    for (const event of events) source.queue.push(event);
    source.completeTo = completeTo;
  }

  /** The next events in order, from a span of at most `spanMs`. */
  take(spanMs: number): ChaosEvent[] {
    const sources = [...this.#sources.values()];
    const firstAt = Math.min(...sources.map(({ queue }) => queue[0]?.at ?? Infinity));
    const before = Math.min(firstAt + spanMs, ...sources.map(({ completeTo }) => completeTo));
    return sources
      .flatMap(({ queue }) => queue.splice(0, queue.findLastIndex(({ at }) => at < before) + 1))
      .sort((a, b) => a.at - b.at);
  }
}
