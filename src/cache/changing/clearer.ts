import { Pace } from '../../common/pace.ts';
import { LeaseLostError, UnsupportedError } from '../../errors.ts';
import { EVERYTHING } from '../../memory-tier/messages.ts';
import type { ScanPage, Seen } from '../../store/contract.ts';
import { UNSEEN } from '../entries.ts';
import { clear } from '../entry/change-rules.ts';
import type { Parts } from '../parts.ts';
import { ClearLease } from './clear-lease.ts';
import { attemptEach, hasLanded } from './landing.ts';
import type { Owed } from './owed.ts';

/** The page may belong to a shard that is gone for good. */
const STUCK_PAGE_MS = 5000;
const LEASE_LOST_TWICE =
  'The store refused or lost the lease of clear() twice. A value that was built from other keys meanwhile may be old.';

/** Invalidates the whole prefix: page by page in the store, then in every memory tier. */
export class Clearer {
  readonly #parts: Parts;
  readonly #owed: Owed;
  /** Where the last clear failed, and until when that page is worth waiting for. */
  #stuck: { readonly cursor: string | undefined; readonly until: number } | undefined;

  constructor(parts: Parts, owed: Owed) {
    this.#parts = parts;
    this.#owed = owed;
  }

  async clear(): Promise<void> {
    const { store, reporter } = this.#parts.settings;
    if (!store.scan) {
      const advice = 'Give every entry one tag, and call invalidateTags with it.';
      throw new UnsupportedError(`clear() needs a scan, which the ${store.label} store lacks. ${advice}`);
    }
    const paid = this.#owed.paying('everything');
    // Without the lease, a value may have been built from one that the scan had yet to reach.
    const lasted = (await this.#scanUnderLease()) || (await this.#scanUnderLease());
    if (!lasted) reporter.report(new LeaseLostError(LEASE_LOST_TWICE));
    await this.#owed.announce(EVERYTHING).finally(paid);
  }

  /** Starting again would take the lease and wipe the healthy shards at each retry, so the page that failed is tried first. */
  async retry(): Promise<void> {
    const { cursor, until = 0 } = this.#stuck ?? {};
    await this.#clearPage(this.#parts.settings.runtime.monotonic() < until ? cursor : undefined);
    await this.clear();
  }

  /** Whether the lease lasted. A full store refuses it, and must be cleared all the same. */
  async #scanUnderLease(): Promise<boolean> {
    const lease = new ClearLease(this.#parts.gateway, this.#parts.nesting.clearingName);
    await lease.begin();
    try {
      await this.#scan();
    } catch (error) {
      await lease.end();
      throw error;
    }
    return lease.end();
  }

  async #scan(): Promise<void> {
    const { settings, groupChanges } = this.#parts;
    let cursor: string | undefined;
    try {
      await groupChanges.noteClear();
      const pace = new Pace(settings.runtime);
      do {
        if (pace.isDue) await pace.makeWay();
        cursor = await this.#clearPage(cursor);
      } while (cursor !== undefined);
    } catch (error) {
      this.#stuck = { cursor, until: settings.runtime.monotonic() + STUCK_PAGE_MS };
      this.#owed.addEverything();
      throw error;
    }
  }

  /** Gives the cursor of the next page. */
  async #clearPage(cursor: string | undefined): Promise<string | undefined> {
    const { settings, gateway, entries } = this.#parts;
    const { store } = settings;
    const drop = (name: string): Promise<Seen> =>
      entries.update(name, UNSEEN, (entry, now) => clear(entry, now, settings));
    const page = await gateway.call(
      entries.space,
      () => store.scan?.(entries.space, cursor) as Promise<ScanPage>,
    );
    for (const outcome of await attemptEach(page.names, drop, gateway.maxWritesInFlight))
      if (!hasLanded(outcome)) throw outcome;
    return page.cursor;
  }
}
