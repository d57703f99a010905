import { Announcer } from '../memory-tier/announcer.ts';
import { MemoryTier } from '../memory-tier/tier.ts';
import { Gateway } from '../store/gateway.ts';
import { namespace } from '../store/names.ts';
import { Wakeups } from '../store/wakeups.ts';
import { Codec } from '../values/codec.ts';
import { Entries } from './entries.ts';
import { GroupChanges } from './group-changes.ts';
import { Life } from './life.ts';
import { Nesting } from './nesting.ts';
import type { Settings } from './settings.ts';
import { Tags } from './tags.ts';
import type { Source } from './types.ts';

export interface Counters {
  readonly sources: Record<Source, number>;
  loads: number;
  loadsSaved: number;
  refusedFills: number;
}

/** What the reading, loading and changing sides of one cache share. */
export interface Parts {
  readonly settings: Settings;
  readonly gateway: Gateway;
  readonly wakeups: Wakeups;
  readonly codec: Codec;
  readonly entries: Entries;
  readonly tags: Tags;
  readonly groupChanges: GroupChanges;
  readonly nesting: Nesting;
  readonly tier: MemoryTier | undefined;
  readonly announcer: Announcer;
  readonly counters: Counters;
  readonly life: Life;
}

export function assembleParts(settings: Settings): Parts {
  const { prefix, reporter, memory } = settings;
  const group = `${namespace(prefix, 'g')}members`;
  // A cache with a memory tier announces even where no member list is found, so it need not ask.
  const gateway = new Gateway({ ...settings, group: memory ? undefined : group });
  const wakeups = new Wakeups(gateway, `${namespace(prefix, 'g')}wake`, reporter);
  const tier = memory?.maxEntries ? new MemoryTier(gateway, group, memory, reporter) : undefined;
  const sources = {
    memory: 0,
    hit: 0,
    filled: 0,
    shared: 0,
    lost: 0,
    stale: 0,
    grace: 0,
    timeout: 0,
    uncached: 0,
    unavailable: 0,
  };
  return {
    settings,
    gateway,
    wakeups,
    codec: new Codec(settings.types, { reloadable: true, safeLength: settings.store.maxDataBytes / 4 }),
    entries: new Entries(settings, gateway, wakeups),
    tags: new Tags(settings, gateway),
    groupChanges: new GroupChanges(settings, gateway),
    nesting: new Nesting(settings, gateway),
    tier,
    announcer: new Announcer({ gateway, group, reporter, tier, usesMemory: memory !== undefined }),
    counters: { sources, loads: 0, loadsSaved: 0, refusedFills: 0 },
    life: new Life(),
  };
}
