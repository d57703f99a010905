import { StoreError } from '../errors.ts';
import { type Reply, seenIn } from '../store/batch.ts';
import { type Draft, type Seen, UNGUARDED } from '../store/contract.ts';
import type { Gateway } from '../store/gateway.ts';
import { namespace, recordName } from '../store/names.ts';
import type { TagVersions } from './entry/entry.ts';
import type { Settings } from './settings.ts';
import { decodeTag, extendTag, newTag, rewriteTag, type TagRecord } from './tag-record.ts';

/** Tags that were read together with an entry, in the hope of saving a trip. */
export interface EarlyTags {
  readonly tags: readonly string[];
  readonly replies: Promise<readonly Reply[]>;
}

export interface PinnedTags {
  readonly versions: TagVersions;
  /** A tag is younger than `replicaLagMs`, so an invalidation may have just removed its predecessor. */
  readonly recentlyChanged: boolean;
}

/** A tag is a record with a version, which entries copy. Deleting it invalidates them all at once. */
export class Tags {
  readonly #space: string;
  readonly #gateway: Gateway;
  readonly #replicaLagMs: number;
  readonly #leaseMs: number;
  readonly #newTag: Draft;

  constructor(settings: Settings, gateway: Gateway) {
    const { prefix, ttlMs, jitterMs = 0, graceMs, leaseMs } = settings;
    this.#space = namespace(prefix, 't');
    this.#gateway = gateway;
    this.#replicaLagMs = settings.replicaLagMs;
    this.#leaseMs = leaseMs;
    this.#newTag = newTag(2 * (ttlMs + jitterMs + graceMs) + leaseMs);
  }

  readEarly(tags: readonly string[]): EarlyTags {
    return { tags, replies: this.#readAll(tags) };
  }

  /**
   * Whether none of these versions has been invalidated. An early read can only say yes: it may have come
   * before the entry's tags were created.
   */
  async areAlive(versions: TagVersions, early?: EarlyTags): Promise<boolean> {
    if (versions.length === 0) return true;
    if (early) {
      const replies = await early.replies;
      if (versions.every(([tag, version]) => hasVersion(replies[early.tags.indexOf(tag)], version)))
        return true;
    }
    return haveVersions((await this.#readAll(tagsIn(versions))).map(seenIn), versions);
  }

  /** The tags' present versions, creating those that have none. They outlast a lease taken before. */
  async pin(tags: readonly string[]): Promise<PinnedTags> {
    const found = await this.#updateAll(tags, this.#newTag, (seen) => this.#pinned(seen));
    let recentlyChanged = false;
    const versions = found.map((seen, index): [string, string] => {
      const record = this.#decode(seen) as TagRecord;
      recentlyChanged ||= this.#replicaLagMs > 0 && seen.now - record.createdAt < this.#replicaLagMs;
      return [tags[index] as string, record.version];
    });
    return { versions, recentlyChanged };
  }

  /** As `areAlive`, and sees to it that the tags do not expire within `neededMs`. */
  async keepAlive(versions: TagVersions, neededMs: number): Promise<boolean> {
    const extended = (seen: Seen, index: number): Draft | undefined => {
      const record = this.#decode(seen);
      return record && record.version === versions[index]?.[1]
        ? extendTag(record, seen.now, neededMs)
        : undefined;
    };
    return haveVersions(await this.#updateAll(tagsIn(versions), undefined, extended), versions);
  }

  invalidate(tag: string): Promise<Seen> {
    const name = this.#nameOf(tag);
    const swap = { name, expected: UNGUARDED, draft: undefined };
    return this.#gateway
      .swap(swap)
      .then((seen) =>
        seen.wrote ? seen : this.#gateway.update(seen, ({ stamp }) => ({ ...swap, expected: stamp })),
      );
  }

  /** What must replace `found` before a load can rely on it. */
  #pinned(found: Seen): Draft | undefined {
    const known = this.#decode(found);
    if (!known) return this.#newTag;
    if (!this.#needsDate(known)) return extendTag(known, found.now, this.#leaseMs);
    const lifeMs = Math.max(this.#newTag.ttlMs, Math.ceil(known.until - found.now));
    return rewriteTag(known.version, known.createdAt, lifeMs);
  }

  /** A client dates a record as it sends it, and the request may have landed only after an invalidation. */
  #needsDate(tag: TagRecord): boolean {
    return tag.original && this.#gateway.store.clock === 'client' && this.#replicaLagMs > 0;
  }

  #decode(seen: Seen): TagRecord | undefined {
    const tag = decodeTag(seen);
    return tag && this.#needsDate(tag) ? { ...tag, createdAt: this.#gateway.runtime.wall() } : tag;
  }

  #nameOf(tag: string): string {
    return recordName(this.#space, tag);
  }

  #readAll(tags: readonly string[], create?: Draft): Promise<readonly Reply[]> {
    return this.#gateway.readAll(
      tags.map((tag) => this.#nameOf(tag)),
      create,
    );
  }

  /** Replaces each tag's record with what `plan` makes of it. Usually that is nothing, and then no tag costs a promise. */
  async #updateAll(
    tags: readonly string[],
    create: Draft | undefined,
    plan: (seen: Seen, index: number) => Draft | undefined,
  ): Promise<Seen[]> {
    const found = (await this.#readAll(tags, create)).map(seenIn);
    if (!found.some(plan)) return found;
    const update = (first: Seen, index: number): Promise<Seen> =>
      this.#gateway.update(first, (seen) => {
        const draft = plan(seen, index);
        return draft && { name: this.#nameOf(tags[index] as string), expected: seen.stamp, draft };
      });
    return Promise.all(found.map(update));
  }
}

function tagsIn(versions: TagVersions): string[] {
  return versions.map(([tag]) => tag);
}

function haveVersions(found: readonly Seen[], versions: TagVersions): boolean {
  return versions.every(([, version], index) => hasVersion(found[index], version));
}

function hasVersion(reply: Reply | undefined, version: string): boolean {
  return reply !== undefined && !(reply instanceof StoreError) && decodeTag(reply)?.version === version;
}
