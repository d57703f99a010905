import { MismatchError, ValueError } from '../errors.ts';
import { ABSENT, absent, type Seen, type Swap, UNGUARDED } from '../store/contract.ts';
import type { Gateway } from '../store/gateway.ts';
import { namespace, recordName } from '../store/names.ts';
import type { Wakeups } from '../store/wakeups.ts';
import { EMPTY, type Entry, isEvidence } from './entry/entry.ts';
import { decodeEntry, encodeEntry } from './entry/format.ts';
import type { Settings } from './settings.ts';

/** Gives the entry to store, or `undefined` to leave the record alone. It runs again after a conflict. */
export type Rule = (entry: Entry, now: number, seen: Seen) => Entry | undefined;

/** Stands for a record that has not been looked at. */
export const UNSEEN: Seen = absent(0);

/** Applies entry rules to the store's records. */
export class Entries {
  /** The start of every entry's name. */
  readonly space: string;
  readonly #settings: Settings;
  readonly #gateway: Gateway;
  readonly #wakeups: Wakeups;

  constructor(settings: Settings, gateway: Gateway, wakeups: Wakeups) {
    this.space = namespace(settings.prefix, 'c');
    this.#settings = settings;
    this.#gateway = gateway;
    this.#wakeups = wakeups;
  }

  nameOf(key: string): string {
    return recordName(this.space, key);
  }

  /** A damaged record is reported, and counts as empty. */
  decode(seen: Seen, key: string, now?: number): Entry {
    const entry = decodeEntry(seen, now);
    if (entry) return entry;
    const message = 'A cache record is damaged or of an unknown format, and will be replaced.';
    this.#settings.reporter.report(new ValueError('DAMAGED_RECORD', message, { key }));
    return EMPTY;
  }

  /** One attempt to put `entry` in place of the record that was seen. */
  replace(name: string, seen: Seen, entry: Entry): Promise<Seen> {
    return this.#gateway.swap({ name, expected: seen.stamp, draft: encodeEntry(entry, seen.now) });
  }

  /**
   * Applies `rule` until its result lands, and wakes those who waited for a lease that it ended. Where no
   * record was seen, the result replaces any unguarded one: so an invalidation takes one trip, and also
   * reaches a record that only looks expired by this machine's clock.
   */
  update(name: string, first: Seen, rule: Rule): Promise<Seen> {
    let endsAwaitedLease = false;
    const plan = (seen: Seen): Swap | undefined => {
      const before = decodeEntry(seen) ?? EMPTY;
      const after = rule(before, seen.now, seen);
      endsAwaitedLease = before.lease?.awaited === true && after !== undefined && !after.lease;
      if (!after) return undefined;
      const expected = seen.stamp === ABSENT ? UNGUARDED : seen.stamp;
      return { name, expected, draft: encodeEntry(after, seen.now) };
    };
    return this.#gateway.update(first, plan, () => {
      if (endsAwaitedLease) void this.#wakeups.wake(name);
    });
  }

  /** Reports markers that show another process to have options which this one lacks. */
  reportMismatch(entry: Entry): void {
    const { versioned, replicaLagMs, reporter } = this.#settings;
    if (!versioned && (entry.floor || isEvidence(entry.unversioned))) {
      reporter.report(new MismatchError('versionOf', 'This one caches nothing under a version floor.'));
    }
    if (replicaLagMs === 0 && isEvidence(entry.changed)) {
      reporter.report(new MismatchError('replicaLagMs', 'This one follows the markers that it finds.'));
    }
  }
}
