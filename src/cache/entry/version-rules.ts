import { afterWrite } from '../../store/moment.ts';
import { type Entry, type Policy, parseVersion, type Value, type Version } from './entry.ts';

export function isBelowFloor(entry: Entry, version: Version): boolean {
  return entry.floor !== undefined && version < parseVersion(entry.floor.version);
}

/** Whether a loaded value may be cached. It has no version if it is null or undefined: the row is gone. */
export function passesFloor(entry: Entry, version: Version | undefined, policy: Policy): boolean {
  if (!entry.floor) return true;
  if (version !== undefined) return !isBelowFloor(entry, version);
  // Only a versionless change, such as a delete, explains a missing row. Else a replica has yet to see it.
  return policy.versioned && entry.unversioned !== undefined;
}

/** The floor once `value` is cached. It outlasts the value, so that a late, older `set` still meets it. */
export function floorUnder(
  entry: Entry,
  value: Value,
  version: Version | undefined,
  policy: Policy,
): Entry['floor'] {
  if (version === undefined) return entry.floor;
  return { version: versionText(version), until: afterWrite(value.freshMs + value.graceMs + policy.floorMs) };
}

/** The floor after an invalidation. Its time restarts only if it rises, or was set to outlast a value. */
export function floorAfterChange(
  entry: Entry,
  now: number,
  version: Version | undefined,
  policy: Policy,
): Entry['floor'] {
  const until = afterWrite(policy.floorMs);
  if (version !== undefined && !isBelowFloor(entry, version)) return { version: versionText(version), until };
  const { floor, value, stale } = entry;
  if (!floor) return undefined;
  return (value && !stale) || floor.until > now + policy.floorMs ? { ...floor, until } : floor;
}

/** Large whole numbers are spelled out exactly, since `String` would round their digits. */
function versionText(version: Version): string {
  return String(Number.isInteger(version) ? BigInt(version) : version);
}
