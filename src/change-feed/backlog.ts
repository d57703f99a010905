// Turns the stream of changes into batches of invalidations. No I/O.
import type { Pgoutput } from 'pg-logical-replication';
import type { FeedCache, Target } from './options.ts';
import { parseLsn } from './positions.ts';
import { namesOf, type Row, unmapped, versionsOf } from './rows.ts';

/** Once a batch has this many keys, tags and transactions, reading stops until it has been taken. */
export const BATCH_LIMIT = 1000;

/** The prefix of the logical message that asks followers to read the catalogue. */
export const SURVEY_REQUEST = 'leasekit-survey';

export interface Names {
  readonly keys: Set<string>;
  readonly tags: Set<string>;
}

/** Work to do in this order: wait until `xids` are visible, invalidate, acknowledge `position`. */
export class Batch {
  readonly xids: Set<number> = new Set();
  readonly names: Map<FeedCache, Names> = new Map();
  /** Targets of which everything must go. */
  readonly resets: Set<Target> = new Set();
  /** Changed relations that the catalogue did not list when it was last read. */
  readonly strangers: Set<number> = new Set();
  /** A process that is starting waits for the catalogue to be read. */
  wantsSurvey = false;
  readonly problems: Error[] = [];
  /** No transaction that committed before this place has work in a later batch. */
  position: bigint | undefined;
  /** When the oldest transaction here committed, in epoch milliseconds on the database's clock. */
  committedAt: number | undefined;
  size = 0;
}

interface Transaction {
  readonly xid: number;
  readonly committedAt: number;
  /** A reset runs after the whole transaction is visible, so it covers the rows still to come. */
  readonly reset: Set<Target>;
}

/** The targets of each published relation: none, if only another deployment follows it. */
export type Routes = ReadonlyMap<number, readonly Target[]>;

/**
 * The log sends a transaction only after its commit record, and names its id first. So a batch may end in
 * the middle of a transaction of any size, and only the acknowledgement waits for the end.
 */
export class Backlog {
  routes: Routes;
  #batch = new Batch();
  #open: Transaction | undefined;

  constructor(routes: Routes) {
    this.routes = routes;
  }

  get isEmpty(): boolean {
    return this.#batch.size === 0 && this.#batch.position === undefined;
  }

  get isFull(): boolean {
    return this.#batch.size >= BATCH_LIMIT;
  }

  get committedAt(): number | undefined {
    return this.#batch.committedAt;
  }

  take(): Batch {
    const batch = this.#batch;
    this.#batch = new Batch();
    return batch;
  }

  /** The server has read the log up to `position`. Acknowledging that frees what other tables wrote. */
  heartbeat(position: bigint): void {
    if (!this.#open) this.#batch.position = position;
  }

  /** `doubt` says why the message's values cannot be trusted, if they cannot. */
  accept(message: Pgoutput.Message, doubt?: string): void {
    switch (message.tag) {
      case 'begin':
        this.#open = { xid: message.xid, committedAt: Number(message.commitTime) / 1000, reset: new Set() };
        break;
      case 'commit':
        this.#open = undefined;
        if (message.commitEndLsn) this.#batch.position = parseLsn(message.commitEndLsn);
        break;
      case 'message':
        if (message.prefix === SURVEY_REQUEST) this.#batch.wantsSurvey = true;
        break;
      case 'truncate':
        for (const relation of message.relations) {
          for (const target of this.#touch(relation)) this.#reset(target);
        }
        break;
      case 'insert':
      case 'update':
      case 'delete': {
        const before = message.tag === 'insert' ? undefined : (message.old ?? message.key ?? undefined);
        const after = message.tag === 'delete' ? undefined : message.new;
        const rows = versionsOf(message.relation.keyColumns, before, after);
        for (const target of this.#touch(message.relation)) this.#map(target, message.relation, rows, doubt);
      }
    }
  }

  /** Notes that the open transaction changed a relation, and gives the targets that still need to know. */
  #touch(relation: Pgoutput.MessageRelation): readonly Target[] {
    const open = this.#open;
    if (!open) throw new Error('The log sent a change outside a transaction.');
    const oid = relation.relationOid >>> 0;
    const targets = this.routes.get(oid)?.filter((target) => !open.reset.has(target));
    if (targets?.length === 0) return targets;
    this.#add(this.#batch.xids, open.xid);
    this.#batch.committedAt ??= open.committedAt;
    if (!targets) this.#add(this.#batch.strangers, oid);
    return targets ?? [];
  }

  #map(target: Target, relation: Pgoutput.MessageRelation, rows: readonly Row[], doubt?: string): void {
    if (!target.keys && !target.tags) {
      this.#reset(target);
      return;
    }
    const names = this.#batch.names.get(target.cache) ?? { keys: new Set(), tags: new Set() };
    this.#batch.names.set(target.cache, names);
    const columns = relation.columns.map((column) => column.name);
    try {
      if (doubt) throw unmapped(target, doubt);
      for (const row of rows) {
        for (const kind of ['keys', 'tags'] as const) {
          for (const name of namesOf(target, kind, row, columns)) this.#add(names[kind], name);
        }
      }
    } catch (error) {
      // Skipping the row would leave a stale key, and trying it again would stop the feed for ever.
      if (!this.#batch.resets.has(target)) this.#batch.problems.push(error as Error);
      this.#reset(target);
    }
  }

  #reset(target: Target): void {
    this.#open?.reset.add(target);
    this.#add(this.#batch.resets, target);
  }

  #add<T>(set: Set<T>, item: T): void {
    if (set.has(item)) return;
    set.add(item);
    this.#batch.size++;
  }
}
