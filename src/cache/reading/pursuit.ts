import { LeaseKitError, messageOf, StoreError } from '../../errors.ts';
import type { Draft, Seen } from '../../store/contract.ts';
import { MAX_TAGS } from '../call-options.ts';
import { noteUnmarkedChange } from '../entry/change-rules.ts';
import { type Entry, hasTag, type Lease, type Value } from '../entry/entry.ts';
import { grantLease } from '../entry/lease-rules.ts';
import { nextStep, withoutDeadTags, withoutValue } from '../entry/read-rules.ts';
import type { Grant, LeasedLoads } from '../loading/leased-loads.ts';
import type { Load } from '../loading/load.ts';
import type { UnleasedLoads } from '../loading/unleased-loads.ts';
import type { Parts } from '../parts.ts';
import type { Source } from '../types.ts';
import { type Answers, UNDECODABLE } from './answers.ts';
import { Read } from './read.ts';
import { Waiter } from './waiter.ts';

/** A reader that keeps losing the race for the lease stops asking for it. */
const MAX_CLAIMS = 8;

/** The reading side of one cache. */
export interface Reading extends Parts {
  readonly answers: Answers;
  readonly leased: LeasedLoads;
  readonly unleased: UnleasedLoads;
  /** The record that a read creates where there is none. */
  readonly leaseDraft: Draft;
}

/** A reply of the store, to a request that left at `askedAt`: after the read began. */
export interface Look {
  readonly seen: Seen;
  readonly entry: Entry;
  readonly askedAt: number;
}

/** Ends a pursuit: a function that gives the caller's answer, or throws the loader's error. */
type Ending = () => unknown;

/** Takes a read whose first look was no plain hit through tags, leases and waits, until it has a value. */
export class Pursuit {
  readonly #reading: Reading;
  readonly #read: Read;
  #look: Look;
  #waiter: Waiter | undefined;
  #waitedOnLease = false;
  #claims = 0;
  #followsChange = false;
  #tags: readonly string[];
  /** A payload that could not be decoded, and is not worth trying again. */
  #undecodable: string | undefined;

  constructor(reading: Reading, read: Read, look: Look, undecodable?: string) {
    this.#reading = reading;
    this.#read = read;
    this.#look = look;
    this.#tags = read.options.tags;
    this.#undecodable = undecodable;
  }

  async run(): Promise<unknown> {
    let ending: Ending | undefined;
    try {
      while (!ending) ending = await this.#step();
    } catch (error) {
      if (!(error instanceof StoreError) || error === this.#read.options.signal?.reason) throw error;
      this.#reading.settings.reporter.report(error);
      ending = this.#withoutLease('unavailable');
    } finally {
      this.#waiter?.close();
    }
    return ending();
  }

  /** Acts on the present look. Without an ending, it leaves a newer look behind. */
  async #step(): Promise<Ending | undefined> {
    const { settings, leased } = this.#reading;
    const read = this.#read;
    const { seen } = this.#look;
    if (isGrant(this.#look) && !leased.find(read.name, seen.stamp)) {
      const answer = loadUnderLease(this.#reading, read, this.#grant());
      return () => answer;
    }
    const entry = await this.#liveEntry();
    read.options.signal?.throwIfAborted();
    const now = this.#waiter?.timeFor(seen, this.#look.askedAt) ?? seen.now;
    const step = nextStep(entry, now, read.options.tags, settings);
    if (step === 'bypass') return this.#withoutLease('uncached');
    if (step === 'lease') return this.#claim(entry);
    // What a loader reads is cached with its result, for much longer than `staleMs`.
    if (step === 'wait' || (step === 'stale' && read.parent)) return this.#wait(entry, now);

    const source = step === 'refresh' ? 'grace' : step === 'hit' && this.#waitedOnLease ? 'shared' : step;
    const answer = this.#reading.answers.fromStore(
      read,
      entry.value as Value,
      source,
      now,
      this.#look.askedAt,
    );
    if (answer === UNDECODABLE) {
      this.#undecodable = entry.value?.payload;
      return undefined;
    }
    if (step === 'refresh' && !this.#reading.life.closed) void this.#refresh(entry);
    else read.fetcher.pause(read.key);
    return () => answer;
  }

  /** The entry without what its tags have invalidated. */
  async #liveEntry(): Promise<Entry> {
    const { tags, settings } = this.#reading;
    const { earlyTags } = this.#read;
    const { seen } = this.#look;
    let { entry } = this.#look;
    if (entry.value && entry.value.payload === this.#undecodable) entry = withoutValue(entry);
    const { value, lease } = entry;
    const valueAlive = !value?.tags.length || (await tags.areAlive(value.tags, earlyTags));
    const leaseAlive = !lease?.tags.length || (await tags.areAlive(lease.tags, earlyTags));
    this.#followsChange ||= !valueAlive || !leaseAlive || seen.inherited;
    if (!valueAlive || seen.inherited) entry = noteUnmarkedChange(entry, seen.now, settings);
    return withoutDeadTags(entry, valueAlive, leaseAlive);
  }

  async #claim(entry: Entry): Promise<Ending | undefined> {
    const { entries, settings, life } = this.#reading;
    if (life.closed) return this.#withoutLease('unavailable');
    if (++this.#claims > MAX_CLAIMS) return this.#withoutLease('uncached');
    this.#keepTagsOf(entry.value);
    const askedAt = settings.runtime.monotonic();
    this.#see(await entries.replace(this.#read.name, this.#look.seen, grantLease(entry, settings)), askedAt);
    return undefined;
  }

  /** Readers that name different tags for one key would otherwise keep replacing each other's value. */
  #keepTagsOf(value: Value | undefined): void {
    if (!value || this.#read.options.tags.every((tag) => hasTag(value.tags, tag))) return;
    const all = new Set([...this.#tags, ...value.tags.map(([tag]) => tag)]);
    if (all.size <= MAX_TAGS / 2) this.#tags = [...all];
  }

  async #refresh(entry: Entry): Promise<void> {
    const { settings, leased } = this.#reading;
    const { key, name, fetcher, options } = this.#read;
    try {
      const claimed = this.#claim(entry);
      fetcher.pause(key);
      await claimed;
      if (!isGrant(this.#look) || leased.find(name, this.#look.seen.stamp)) return;
      const background = new Read(key, name, fetcher, { ...options, signal: undefined }, false);
      await leased.start(background, this.#grant()).result;
    } catch (cause) {
      const message = `A background refresh failed, so the expired value stays: ${messageOf(cause)}`;
      settings.reporter.report(new LeaseKitError('REFRESH_FAILED', message, { key, cause }));
    }
  }

  async #wait(entry: Entry, now: number): Promise<Ending | undefined> {
    const { answers, gateway, settings, counters, leaseDraft } = this.#reading;
    const read = this.#read;
    this.#waiter ??= new Waiter(this.#reading, read);
    if (this.#waiter.leftMs <= 0) return this.#withoutLease('timeout');
    const load = entry.lease && this.#joinable(entry.lease);
    let seen: Seen | undefined;
    let askedAt = settings.runtime.monotonic();
    if (load) {
      // The loader's error must reach the caller untouched, even if it is a StoreError of a nested call.
      const joined = this.#waiter.join(load);
      const loaded = await joined.catch(() => null);
      if (loaded === null) return () => joined;
      if (loaded) counters.loadsSaved++;
      if (loaded) return () => answers.fromLoad(read, loaded, 'shared');
    } else {
      if (this.#reading.life.closed) return this.#withoutLease('unavailable');
      if (entry.lease && !this.#waiter.hasPatienceFor(entry.lease)) return this.#withoutLease('uncached');
      // A load that cannot be joined may still be queued here, behind the loader that waits for it.
      if (entry.lease && read.parent)
        this.#reading.leased.find(read.name, entry.lease.id)?.noteJoiner(read.parent);
      seen = await this.#waiter.wait(this.#look.seen, entry, now);
    }
    this.#waitedOnLease = true;
    if (!seen) {
      if (this.#reading.life.closed) return this.#withoutLease('unavailable');
      askedAt = settings.runtime.monotonic();
      seen = await gateway.read(read.name, leaseDraft);
    }
    this.#see(seen, askedAt);
    return undefined;
  }

  /** This process's load under `lease`, if it answers to every tag that the read names. */
  #joinable(lease: Lease): Load | undefined {
    const load = this.#reading.leased.find(this.#read.name, lease.id);
    const held = load?.lease;
    if (load?.doubtful || !held?.isLive(this.#reading.settings.runtime.monotonic())) return undefined;
    const covered = this.#read.options.tags.every(
      (tag) => held.firstTags.includes(tag) || hasTag(lease.tags, tag),
    );
    return covered ? load : undefined;
  }

  #see(seen: Seen, askedAt: number): void {
    const entry = this.#reading.entries.decode(seen, this.#read.key, this.#waiter?.timeFor(seen, askedAt));
    this.#look = { seen, entry, askedAt };
  }

  #grant(): Grant {
    this.#reading.entries.reportMismatch(this.#look.entry);
    return { ...this.#look, tags: this.#tags, followsChange: this.#followsChange };
  }

  #withoutLease(source: Source): Ending {
    return () => loadWithoutLease(this.#reading, this.#read, source);
  }
}

function isGrant({ seen, entry }: Look): boolean {
  return seen.wrote && entry.lease?.id === seen.stamp;
}

export function loadUnderLease({ leased, answers }: Reading, read: Read, grant: Grant): Promise<unknown> {
  const { signal } = read.options;
  if (signal?.aborted) leased.decline(read.name, grant);
  signal?.throwIfAborted();
  return leased.start(read, grant).result.then((loaded) => answers.fromLoad(read, loaded, loaded.source));
}

export async function loadWithoutLease(
  { unleased, answers }: Reading,
  read: Read,
  source: Source,
): Promise<unknown> {
  read.options.signal?.throwIfAborted();
  return answers.fromLoad(read, await unleased.share(read).result, source);
}
