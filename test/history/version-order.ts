import type { Call, Loss, ReadResult, Report, Rules } from './events.ts';
import type { Origin } from './origins.ts';

/** A version that the store is known to have held, and until when that keeps lower ones out. */
interface Mark {
  readonly version: number;
  readonly since: number;
  readonly until: number;
}

/** A memory hit may lag while an invalidation is under way, so it proves a version but is not held to one. */
const FROM_STORE = new Set(['hit', 'filled', 'grace']);

/** With `versionOf`, a lower version never replaces a higher one. */
export class VersionOrder {
  readonly #rules: Rules;
  readonly #report: Report;
  readonly #marks = new Map<string, Mark>();
  readonly #lostAt = new Map<string, number>();
  #allLostAt = Number.NEGATIVE_INFINITY;

  constructor(rules: Rules, report: Report) {
    this.#rules = rules;
    this.#report = report;
  }

  lost({ at, keys }: Loss): void {
    if (!keys) this.#allLostAt = at;
    for (const key of keys ?? []) this.#lostAt.set(key, at);
  }

  check(call: Call, result: ReadResult, origin: Origin, at: number): void {
    const { key, version, source } = result;
    const mark = this.#marks.get(key);
    if (mark && FROM_STORE.has(source) && version < mark.version && this.#binds(key, mark, call, at)) {
      this.#report('version order', `${call.id} got ${JSON.stringify(result)} after version ${mark.version}`);
    }
    if (FROM_STORE.has(source) || source === 'memory') this.stored(key, origin, at);
  }

  stored(key: string, { version, startedAt }: Origin, at: number): void {
    const { versionFloorMs, slackMs } = this.#rules;
    const mark = this.#marks.get(key);
    if (versionFloorMs === undefined || (mark && mark.version >= version && mark.until > at)) return;
    this.#marks.set(key, { version, since: at, until: startedAt + versionFloorMs - slackMs });
  }

  #binds(key: string, { since, until }: Mark, call: Call, at: number): boolean {
    const { versionFloorMs = 0 } = this.#rules;
    const lostAt = Math.max(this.#allLostAt, this.#lostAt.get(key) ?? this.#allLostAt);
    return call.at > since && at < until && lostAt < until - versionFloorMs;
  }
}
