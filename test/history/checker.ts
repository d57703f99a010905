import type { Call, Exit, HistoryEvent, Load, Pause, Report, Return, Rules, Violation } from './events.ts';
import { Freshness } from './freshness.ts';
import { Loads } from './loads.ts';
import { Origins } from './origins.ts';
import { VersionOrder } from './version-order.ts';

const EVENTS_PER_PRUNE = 4096;
const STORE_ERRORS = new Set(['STORE_UNAVAILABLE', 'STORE_TIMEOUT', 'STORE_CONTENDED']);
const OWN_ERRORS = new Set(['loader', 'abort']);

/**
 * Judges a cache's history against its promises, one event at a time. It knows nothing of how the cache
 * works. It keeps a little for each key, open call and value still alive, so a history can be of any length.
 */
export class HistoryChecker {
  readonly #rules: Rules;
  readonly #report: Report;
  readonly #origins: Origins;
  readonly #freshness: Freshness;
  readonly #loads: Loads;
  readonly #versionOrder: VersionOrder;
  readonly #openCalls = new Map<string, { readonly call: Call; dueAt: number }>();
  readonly #openLoads = new Map<string, Load>();
  #events = 0;
  #now = Number.NEGATIVE_INFINITY;

  constructor(rules: Rules, report: Report) {
    this.#rules = rules;
    this.#report = report;
    this.#origins = new Origins(rules, report);
    this.#freshness = new Freshness(rules, report);
    this.#loads = new Loads(rules, report);
    this.#versionOrder = new VersionOrder(rules, report);
  }

  /** How many calls, loads and values it remembers. */
  get retained(): number {
    return this.#openCalls.size + this.#openLoads.size + this.#origins.size;
  }

  push(event: HistoryEvent): void {
    if (event.at < this.#now) throw new Error(`Out of order: ${JSON.stringify(event)} after ${this.#now}`);
    this.#now = event.at;
    if (++this.#events % EVENTS_PER_PRUNE === 0) {
      const [oldest] = this.#openCalls.values();
      this.#origins.prune(oldest?.call.at ?? event.at);
    }
    if (event.type === 'call') this.#called(event);
    else if (event.type === 'return') this.#returned(event);
    else if (event.type === 'commit') this.#freshness.committed(event);
    else if (event.type === 'exit') this.#exited(event);
    else if (event.type === 'calm') this.#freshness.calmed(event.at);
    else if (event.type === 'load') {
      this.#openLoads.set(event.id, event);
      this.#loads.began(event);
    } else if (event.type === 'loaded') {
      const load = this.#openLoads.get(event.id);
      if (!load) return;
      this.#openLoads.delete(event.id);
      this.#loads.ended(load, event, this.#freshness.versions);
      this.#origins.loaded(load, event);
    } else if (event.type === 'loss') {
      this.#origins.lost(event, this.#freshness.versions);
      this.#loads.lost(event);
      this.#versionOrder.lost(event);
    } else this.#paused(event);
  }

  /** The history is over: calls that are still open never settled. */
  finish(): void {
    for (const { call } of this.#openCalls.values()) this.#report('calls settle', `${call.id} never did`);
  }

  #called(call: Call): void {
    this.#openCalls.set(call.id, { call, dueAt: call.at + this.#rules.settleMs });
    this.#freshness.called(call);
    if (call.op !== 'read') this.#loads.changeBegan(call);
    if (call.op === 'set') this.#origins.setCalled(call);
  }

  #returned(event: Return): void {
    const open = this.#openCalls.get(event.id);
    if (!open) return;
    const { call, dueAt } = open;
    const { at, error } = event;
    this.#openCalls.delete(call.id);
    if (at > dueAt) this.#report('calls settle', `${call.id} (${call.op}) took ${at - call.at} ms`);
    if (error && !this.#mayFail(call, error)) this.#report('errors', `${call.id} (${call.op}): ${error}`);
    if (call.op !== 'read') this.#loads.changeEnded(call, at);
    else if (error) this.#loads.disturb(call.keys, at);
    else this.#checkResults(call, event);
    if (call.op === 'set') {
      const origin = this.#origins.setEnded(call, event);
      if (event.stored) this.#versionOrder.stored(call.keys[0], origin, at);
    }
    this.#freshness.returned(call, event);
  }

  #mayFail({ op }: Call, error: string): boolean {
    if (OWN_ERRORS.has(error)) return true;
    if (op === 'read') return error === 'OVERLOADED' && this.#rules.maxConcurrentLoads !== undefined;
    return !this.#rules.healthy && (STORE_ERRORS.has(error) || op === 'write');
  }

  #checkResults(call: Call, { at, results = [] }: Return): void {
    if (results.length !== call.keys.length || results.some(({ key }, slot) => key !== call.keys[slot])) {
      this.#report('same value', `${call.id} asked for ${call.keys} and got ${JSON.stringify(results)}`);
      return;
    }
    for (const [slot, result] of results.entries()) {
      const origin = this.#origins.check(call, result, at);
      if (!origin) continue;
      this.#freshness.check(call, slot, result, origin);
      this.#versionOrder.check(call, result, origin, at);
      if (result.source === 'filled') this.#loads.filled(result.key, origin);
      if (result.source === 'unavailable' && this.#rules.healthy) {
        this.#report('errors', `${call.id} found a healthy store unavailable`);
      }
    }
  }

  #paused(pause: Pause): void {
    for (const open of this.#openCalls.values()) {
      if (open.call.process !== pause.process) continue;
      open.dueAt += pause.ms;
      if (pause.asleep && open.call.op === 'read') this.#origins.sleptThrough(open.call, pause);
    }
  }

  #exited({ at, process }: Exit): void {
    this.#freshness.exited(process);
    for (const [id, { call }] of this.#openCalls) {
      if (call.process !== process) continue;
      this.#openCalls.delete(id);
      this.#freshness.forget(call);
      if (call.op !== 'read') this.#loads.changeEnded(call, at);
      if (call.op === 'set') this.#origins.setEnded(call, { at });
    }
    for (const [id, load] of this.#openLoads) {
      if (load.process !== process) continue;
      this.#openLoads.delete(id);
      this.#loads.ended(load, { type: 'loaded', at, id, values: [] }, this.#freshness.versions);
    }
  }
}

/** Judges a whole history at once. */
export function checkHistory(rules: Rules, events: Iterable<HistoryEvent>): Violation[] {
  const violations: Violation[] = [];
  const checker = new HistoryChecker(rules, (promise, detail) => violations.push({ promise, detail }));
  for (const event of events) checker.push(event);
  checker.finish();
  return violations;
}
