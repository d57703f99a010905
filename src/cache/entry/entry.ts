import type { Moment } from '../../store/moment.ts';

export type Version = number | bigint;
/** Tags with the version that each had before the load. */
export type TagVersions = readonly (readonly [tag: string, version: string])[];

/** Something in an entry that is forgotten at `until`. */
export interface Marker {
  readonly until: Moment;
}

/** A marker that only matters under an option. */
export interface OptionMarker extends Marker {
  /** It was left in case that option is set, so it is no evidence that any process sets it. */
  readonly precaution?: true | undefined;
}

export interface Value {
  readonly payload: string;
  readonly filledAt: Moment;
  readonly freshMs: number;
  /** How long it is kept after it has expired. */
  readonly graceMs: number;
  readonly shape: string;
  readonly tags: TagVersions;
}

export interface Lease extends Marker {
  /** The stamp of the write that granted it. In that write itself, it is `NEW_LEASE`. */
  readonly id: string;
  readonly tags: TagVersions;
  /** Another process waits, and wants to be told when the lease ends. */
  readonly awaited?: true | undefined;
}

export interface Writer extends Marker {
  readonly id: string;
}

/** All that the store knows of one key. What a rule is given has been cleared of all that ran out. */
export interface Entry {
  readonly value?: Value | undefined;
  /** The value was invalidated, `forMs` before `until`. */
  readonly stale?: (Marker & { readonly forMs: number }) | undefined;
  /** A refresh of the expired value failed; the next one waits. */
  readonly backoff?: Marker | undefined;
  readonly lease?: Lease | undefined;
  /** Nothing is cached while there is a writer. Never empty. */
  readonly writers?: readonly Writer[] | undefined;
  /** No lower version is cached. */
  readonly floor?: (Marker & { readonly version: string }) | undefined;
  /** The key changed to a version that nobody named, so no `set` can be known to be newer. */
  readonly unversioned?: OptionMarker | undefined;
  /** Replicas may not have the last change yet. */
  readonly changed?: (OptionMarker & { readonly lagMs: number }) | undefined;
  /** No lease is granted. */
  readonly cooldown?: Marker | undefined;
}

/** The options that the rules depend on. */
export interface Policy {
  readonly leaseMs: number;
  readonly staleMs: number;
  readonly graceMs: number;
  readonly minLoadIntervalMs: number;
  readonly replicaLagMs: number;
  readonly shape: string;
  readonly versioned: boolean;
  /** How long a floor outlasts its value, and how long a versionless change is remembered. */
  readonly floorMs: number;
  /** `versioned` and `replicaLagMs` are guesses at the options of other processes. */
  readonly guessing: boolean;
}

export const EMPTY: Entry = {};
export const NO_TAGS: TagVersions = [];
export const NEW_LEASE = '';

export function isEvidence<M extends OptionMarker>(marker: M | undefined): marker is M {
  return marker !== undefined && !marker.precaution;
}

export function freshUntil(value: Value): number {
  return value.filledAt + value.freshMs;
}

/** What must outlive the value and the load lease. */
export function markersOf({ writers, floor, unversioned, changed, cooldown }: Entry): Entry {
  if (!(writers || floor || unversioned || changed || cooldown)) return EMPTY;
  return { writers, floor, unversioned, changed, cooldown };
}

/** `first`, and whatever other tags `second` has. */
export function mergeTags(first: TagVersions, second: TagVersions): TagVersions {
  return [...first, ...second.filter(([tag]) => !hasTag(first, tag))];
}

export function hasTag(versions: TagVersions, tag: string): boolean {
  return versions.some(([known]) => known === tag);
}

export function parseVersion(text: string): Version {
  return /^-?\d+$/.test(text) ? BigInt(text) : Number(text);
}
