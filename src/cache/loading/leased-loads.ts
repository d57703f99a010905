import type { Timer } from '../../common/runtime.ts';
import { publishRefusedFill } from '../../diagnostics/cache.ts';
import type { Seen } from '../../store/contract.ts';
import type { Entry } from '../entry/entry.ts';
import { releaseDoubtful, releaseUncached } from '../entry/lease-rules.ts';
import { passesFloor } from '../entry/version-rules.ts';
import { lifetimeOf, storable, versionOf } from '../filling.ts';
import type { Parts } from '../parts.ts';
import type { Read } from '../reading/read.ts';
import { Load, type Loaded } from './load.ts';
import { LoadLease } from './load-lease.ts';

/** A lease that the store has just granted. */
export interface Grant {
  readonly seen: Seen;
  /** The markers that the lease was granted under. */
  readonly entry: Entry;
  /** When the request left, on the monotonic clock. */
  readonly askedAt: number;
  /** The tags to load under. */
  readonly tags: readonly string[];
  /** The value that this load replaces was lost in a way that leaves no marker on the entry. */
  readonly followsChange: boolean;
}

/** Runs this process's loads that hold a lease, and keeps those leases alive with one timer. */
export class LeasedLoads {
  readonly #parts: Parts;
  /** By lease id, then by name. The leases of one batch may share an id, and so a short-lived map. */
  readonly #running = new Map<string, Map<string, Load>>();
  #ticker: Timer | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Loads are found by lease, never by key alone: a load whose lease has gone may hold old data. */
  find(name: string, leaseId: string): Load | undefined {
    return this.#running.get(leaseId)?.get(name);
  }

  /** Starts the load, with `read` as its first reader. */
  start(read: Read, grant: Grant): Load {
    const { name } = read;
    const lease = new LoadLease(this.#parts, name, grant.seen, grant.askedAt, grant.tags);
    const load = new Load(read.key, lease, read.parent);
    const siblings = this.#running.get(lease.id);
    if (siblings) siblings.set(name, load);
    else this.#running.set(lease.id, new Map([[name, load]]));
    if (this.#parts.life.closed) void lease.release();
    else this.#ticker ??= this.#nextTick();
    read.attach(load);
    load.result = this.#run(read, load, lease, grant);
    return load;
  }

  /** Gives back a lease whose reader has aborted, unless another reader of the same batch takes it up. */
  decline(name: string, { seen, askedAt }: Grant): void {
    this.#parts.settings.runtime.endOfTick(() => {
      if (!this.find(name, seen.stamp)) void new LoadLease(this.#parts, name, seen, askedAt, []).release();
    });
  }

  /** Frees every lease. The loads still return to their readers. */
  async close(): Promise<void> {
    this.#ticker?.cancel();
    await Promise.all(this.#leases().map((lease) => lease.release()));
  }

  async #run(read: Read, load: Load, lease: LoadLease, grant: Grant): Promise<Loaded> {
    const parts = this.#parts;
    const { settings, codec, counters } = parts;
    try {
      load.recentlyChanged =
        grant.entry.changed !== undefined && (settings.replicaLagMs > 0 || !grant.entry.changed.precaution);
      if (grant.tags.length > 0 || settings.replicaLagMs > 0) await this.#prepare(load, grant);
      const value = await read.fetcher.fetch(load);
      load.call?.end();
      if (lease.tagging) await lease.tagging;
      const payload = codec.encode(value, read.key);
      const version = versionOf(value, settings);
      const toStore = storable(
        read.key,
        payload,
        lifetimeOf(value, read.options.ttlMs, settings),
        lease.tags,
        parts,
      );
      // The loader read a doubtful value, or chose a replica before a tag showed that it should not have.
      const misled = load.doubtful || (load.recentlyChanged && load.toldRecentlyChanged === false);
      const sentAt = settings.runtime.monotonic();
      if (load.doubtful) await lease.release('uncached', releaseDoubtful);
      else if (misled) await lease.release('uncached');
      else if (!toStore) await lease.release('uncached', releaseUncached);
      else if (await lease.fill(toStore, version))
        return { payload, source: 'filled', until: sentAt + toStore.freshMs, doubtful: false };
      const source = lease.ended ?? 'lost';
      if (toStore && source !== 'unavailable') {
        counters.refusedFills++;
        publishRefusedFill(settings.prefix, read.key, source);
      }
      return { payload, source, until: 0, doubtful: misled || !passesFloor(grant.entry, version, settings) };
    } catch (error) {
      load.call?.end();
      // Awaited, so that a caller who tries again at once does not meet the old lease.
      await lease.release();
      throw error;
    } finally {
      const siblings = this.#running.get(lease.id);
      if (siblings?.delete(read.name) && siblings.size === 0) this.#running.delete(lease.id);
    }
  }

  /** The loader starts only once its tags' versions are known. */
  async #prepare(load: Load, grant: Grant): Promise<void> {
    const { settings, groupChanges } = this.#parts;
    const tagged = load.dependOn(grant.tags);
    if (settings.replicaLagMs === 0) return tagged;
    const assumeChanged = (error: unknown): boolean => {
      settings.reporter.report(error);
      return true;
    };
    const [cleared] = await Promise.all([groupChanges.clearedWithinLag().catch(assumeChanged), tagged]);
    load.recentlyChanged ||= cleared || grant.followsChange;
  }

  #leases(): LoadLease[] {
    return [...this.#running.values()].flatMap((loads) =>
      [...loads.values()].map((load) => load.lease as LoadLease),
    );
  }

  #nextTick(): Timer {
    const { runtime, leaseMs } = this.#parts.settings;
    return runtime.inBackground(Math.ceil(leaseMs / 6), () => {
      const now = runtime.monotonic();
      const live = this.#leases().filter((lease) => !lease.ended);
      for (const lease of live) lease.maintain(now);
      this.#ticker = live.length > 0 ? this.#nextTick() : undefined;
    });
  }
}
