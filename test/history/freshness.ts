import type { Call, Commit, ReadResult, Report, Return, Rules } from './events.ts';
import { FROM_CACHE, type Origin } from './origins.ts';

interface Floor {
  readonly version: number;
  readonly at: number;
}

interface KeyState {
  /** Each rise of the lowest version that a new read may get. Those older than any stale copy are dropped. */
  readonly floors: Floor[];
  /** The same for stale copies, from the invalidations that leave none. */
  staleFloor: number;
  /** By process: what its rejected invalidations oblige that process to. */
  readonly owed: Map<string, number>;
}

/** The lowest versions that one read may get for one key, fixed when it begins. */
interface Limits {
  readonly floor: Floor;
  readonly owed: number;
  readonly staleFloor: number;
}

/** No stale read and No stale set. */
export class Freshness {
  /** The latest committed version of each key. */
  readonly versions = new Map<string, number>();
  readonly #rules: Rules;
  readonly #report: Report;
  readonly #keys = new Map<string, KeyState>();
  readonly #limits = new Map<string, Limits[]>();
  /** By call: the version of each key that it invalidates up to. */
  readonly #covered = new Map<string, Map<string, number>>();

  constructor(rules: Rules, report: Report) {
    this.#rules = rules;
    this.#report = report;
  }

  committed({ at, key, version, write, leaseInDoubt }: Commit): void {
    this.versions.set(key, Math.max(version, this.versions.get(key) ?? 0));
    if (write === undefined) return;
    this.#covered.get(write)?.set(key, version);
    if (!leaseInDoubt) this.#raise(key, version, at, true);
  }

  called(call: Call): void {
    const { id, op, keys, version } = call;
    if (op === 'read') {
      const limits = keys.map((key) => this.#limitsFor(call, key));
      this.#limits.set(id, limits);
    } else {
      const covered = op === 'write' ? [] : keys;
      this.#covered.set(id, new Map(covered.map((key) => [key, version ?? this.versions.get(key) ?? 0])));
    }
  }

  check(call: Call, slot: number, result: ReadResult, origin: Origin): void {
    const { floor, owed, staleFloor } = (this.#limits.get(call.id) as Limits[])[slot];
    const { source } = result;
    const fail = (promise: string, why: string) =>
      this.#report(promise, `${call.id}, begun at ${call.at}, got ${JSON.stringify(result)}: ${why}`);
    const cached = FROM_CACHE.has(source) || source === 'filled';
    // A loader that reads a replica without being told when not to does not load current data.
    if (origin.fromReplica && !this.#rules.toldOfChanges && !cached) return;
    const version = Math.max(result.version, origin.excusedUpTo);
    if (source === 'stale' && !call.staleMs) fail('no stale read', 'it has no staleMs');
    else if (call.staleMs && (source === 'stale' || source === undefined)) {
      if (version < staleFloor) fail('stale bound', `no copy below version ${staleFloor} may be left`);
    } else if (version < floor.version) {
      const promise = cached && origin.endedAt > floor.at ? 'no stale set' : 'no stale read';
      fail(promise, `version ${floor.version} was due from ${floor.at}`);
    } else if (version < owed) fail('no stale read', `its process had tried to invalidate up to ${owed}`);
  }

  returned(call: Call, { at, error }: Return): void {
    for (const [key, version] of this.#covered.get(call.id) ?? []) {
      const { owed } = this.#state(key);
      if (!error) this.#raise(key, version, at, call.op === 'invalidate group');
      else owed.set(call.process, Math.max(version, owed.get(call.process) ?? 0));
    }
    this.forget(call);
  }

  forget({ id }: Call): void {
    this.#limits.delete(id);
    this.#covered.delete(id);
  }

  exited(process: string): void {
    for (const { owed } of this.#keys.values()) owed.delete(process);
  }

  calmed(at: number): void {
    for (const [key, { owed }] of this.#keys) {
      for (const version of owed.values()) this.#raise(key, version, at, false);
      owed.clear();
    }
  }

  #limitsFor({ at, process, staleMs = 0 }: Call, key: string): Limits {
    const { floors, staleFloor, owed } = this.#state(key);
    const outlived = staleMs ? floors.findLast((floor) => floor.at + this.#copyLifeMs() < at) : undefined;
    return {
      floor: floors.at(-1) as Floor,
      owed: owed.get(process) ?? 0,
      staleFloor: Math.max(staleFloor, outlived?.version ?? 0),
    };
  }

  #raise(key: string, version: number, at: number, leavesNoCopy: boolean): void {
    const state = this.#state(key);
    const { floors } = state;
    if (leavesNoCopy) state.staleFloor = Math.max(state.staleFloor, version);
    if (version > (floors.at(-1) as Floor).version) floors.push({ version, at });
    while (floors.length > 1 && floors[1].at + this.#copyLifeMs() < at) floors.shift();
  }

  #copyLifeMs(): number {
    return (this.#rules.staleMs ?? 0) + this.#rules.slackMs;
  }

  #state(key: string): KeyState {
    const known = this.#keys.get(key);
    if (known) return known;
    const state = { floors: [{ version: 0, at: 0 }], staleFloor: 0, owed: new Map() };
    this.#keys.set(key, state);
    return state;
  }
}
