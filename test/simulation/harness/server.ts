import {
  ABSENT,
  type Audience,
  absent,
  type Draft,
  type Position,
  type ScanPage,
  type Seen,
  type Swap,
  UNGUARDED,
} from '../../../src/store/contract.ts';
import type { World } from './world.ts';

/** What a correct wall clock shows at the start of a run. */
export const EPOCH_MS = 1_800_000_000_000;
const LIST_LIFETIME_MS = 3_600_000;
const NAMES_PER_PAGE = 3;

export interface StoredRecord {
  readonly data: string;
  readonly stamp: string;
  readonly writtenAt: number;
  readonly expiresAt: number;
  readonly guarded: boolean;
  readonly durable: boolean;
  readonly inherited: boolean;
  /** The request that wrote it, so that a resent one can recognise its own write. */
  readonly request: number;
}

export type Snapshot = ReadonlyMap<string, StoredRecord>;

export interface Request {
  readonly id: number;
  /** The sender's wall clock, where that is the clock of the records. */
  readonly clientNow: number | undefined;
}

interface MemberList {
  readonly epoch: string;
  readonly createdAt: number;
  readonly leaseEnds: Map<string, number>;
  sequence: number;
  expiresAt: number;
}

/** The store's side of the contract, one atomic step a method, and the faults that can befall it. */
export class Server {
  readonly records = new Map<string, StoredRecord>();
  readonly subscribers = new Map<string, Set<(message: string) => void>>();
  /** Called after each write or delete that a request makes. */
  onChange: ((name: string, record: StoredRecord | undefined) => void) | undefined;
  readonly #lists = new Map<string, MemberList>();
  readonly #world: World;
  #skewMs = 0;
  #serial = 0;

  constructor(world: World) {
    this.#world = world;
  }

  get now(): number {
    return EPOCH_MS + this.#skewMs + Math.floor(this.#world.now * 1000) / 1000;
  }

  read(name: string, create: Draft | undefined, request: Request): Seen {
    const record = this.#live(name, request);
    if (!record && create) return this.#write(name, create, request);
    return this.#see(record, request, record?.request === request.id);
  }

  swap({ name, expected, draft }: Swap, group: string | undefined, request: Request): Seen {
    const record = this.#live(name, request);
    if (record?.request === request.id) return this.#see(record, request, true);
    const matches =
      expected === UNGUARDED
        ? !record?.guarded
        : expected === (expected === ABSENT ? (record?.stamp ?? ABSENT) : this.records.get(name)?.stamp);
    if (!matches) return this.#see(record, request, false);
    const seen = this.#write(name, draft, request);
    if (group === undefined || !this.#world.variant.unwatched) return seen;
    return { ...seen, unwatched: !this.#list(group) };
  }

  scan(prefix: string, cursor: string | undefined): ScanPage {
    const rest = [...this.records.keys()].filter((name) => name.startsWith(prefix) && name > (cursor ?? ''));
    const names = rest.sort().slice(0, NAMES_PER_PAGE);
    return { names, cursor: rest.length > names.length ? names.at(-1) : undefined };
  }

  publish(channel: string, message: string): void {
    for (const send of this.subscribers.get(channel) ?? []) send(message);
  }

  renew(group: string, member: string, leaseMs: number): Position {
    const list = this.#keepList(group);
    list.leaseEnds.set(member, this.now + leaseMs);
    return { epoch: list.epoch, sequence: list.sequence };
  }

  announce(group: string, message: string, create: boolean): Audience | undefined {
    const list = create ? this.#keepList(group) : this.#list(group);
    if (!list) return undefined;
    const { epoch, leaseEnds, createdAt } = list;
    const sequence = ++list.sequence;
    this.publish(group, `${epoch} ${sequence} ${message}`);
    const members = [...leaseEnds].map(([id, end]) => ({ id, leftMs: end - this.now }));
    const listAgeMs = this.now - createdAt;
    return { epoch, sequence, members: members.filter(({ leftMs }) => leftMs > 0), listAgeMs };
  }

  leave(group: string, member: string): void {
    this.#list(group)?.leaseEnds.delete(member);
  }

  flush(): void {
    this.records.clear();
    this.loseMemberLists();
  }

  loseMemberLists(): void {
    this.#lists.clear();
  }

  snapshot(): Snapshot {
    return new Map(this.records);
  }

  /** A restart, or a failover to a lagging replica. Every connection breaks. */
  restart(snapshot: Snapshot): void {
    this.flush();
    for (const [name, record] of snapshot) {
      this.records.set(name, { ...record, inherited: true, stamp: this.#unique('stamp'), request: 0 });
    }
    for (const process of this.#world.processes) process.link.resubscribe();
  }

  stepClock(ms: number): void {
    this.#skewMs += ms;
  }

  #live(name: string, { clientNow }: Request): StoredRecord | undefined {
    const record = this.records.get(name);
    if (!record || record.expiresAt > (clientNow ?? this.now)) return record;
    // What looks expired to one client may look alive to another.
    if (clientNow === undefined) this.records.delete(name);
    return undefined;
  }

  #write(name: string, draft: Draft | undefined, request: Request): Seen {
    const writtenAt = request.clientNow ?? this.now;
    const record = draft && {
      data: draft.data,
      stamp: this.#unique('stamp'),
      writtenAt,
      expiresAt: writtenAt + draft.ttlMs,
      guarded: draft.guarded ?? false,
      durable: draft.durable ?? false,
      inherited: false,
      request: request.id,
    };
    if (record) this.records.set(name, record);
    else this.records.delete(name);
    this.onChange?.(name, record);
    return this.#see(record, request, true);
  }

  #see(record: StoredRecord | undefined, request: Request, wrote: boolean): Seen {
    const now = request.clientNow ?? this.now;
    if (!record) return absent(now, wrote);
    const { data, stamp, writtenAt, inherited } = record;
    return { data, stamp, writtenAt, now, inherited, wrote };
  }

  #list(group: string): MemberList | undefined {
    const list = this.#lists.get(group);
    return list && list.expiresAt > this.now ? list : undefined;
  }

  #keepList(group: string): MemberList {
    const list = this.#list(group) ?? {
      epoch: this.#unique('epoch'),
      createdAt: this.now,
      leaseEnds: new Map(),
      sequence: 0,
      expiresAt: 0,
    };
    list.expiresAt = this.now + LIST_LIFETIME_MS;
    this.#lists.set(group, list);
    return list;
  }

  #unique(kind: string): string {
    return kind + String(++this.#serial).padStart(7, '0');
  }
}
