import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import { type DatedRecord, UNREADABLE, unreadable } from '../client-clock.ts';

export type Item = Record<string, AttributeValue>;

export const KEY_ATTRIBUTE = 'pk';
export const TTL_ATTRIBUTE = 'removeAt';
export const FORMAT: AttributeValue = { N: '1' };

/**
 * How long an item outlasts its record. Until it is removed, it refuses late copies of earlier writes. The
 * margin also keeps a writer's slow clock from having DynamoDB remove a record early.
 */
const KEEP_MS = 86_400_000;

/** What a name holds. */
export interface Slot {
  /** The stamp of the item, tombstones included. `undefined` if there is no item. */
  readonly stamp: string | undefined;
  readonly record: DatedRecord | undefined;
}

export const EMPTY: Slot = { stamp: undefined, record: undefined };

/** The parts of a stamp. `writes` counts the item's writes, so a request that lands twice makes two stamps. */
export interface Version {
  readonly writes: string;
  readonly token: string;
}

export function stampOf({ writes, token }: Version): string {
  return `${writes}:${token}`;
}

export function versionIn(stamp: string | undefined): Version | undefined {
  const [, writes, token] = /^(\d{1,15}):(.*)$/s.exec(stamp ?? '') ?? [];
  return writes === undefined || token === undefined ? undefined : { writes, token };
}

/** DynamoDB's TTL is in epoch seconds. */
export function removalAfter(endsAt: number): AttributeValue {
  return { N: String(Math.ceil((endsAt + KEEP_MS) / 1000)) };
}

/** Without a record, a tombstone. */
export function encodeItem(
  name: string,
  version: Version,
  record: DatedRecord | undefined,
  now: number,
): Item {
  const item: Item = {
    [KEY_ATTRIBUTE]: { S: name },
    format: FORMAT,
    writes: { N: version.writes },
    token: { S: version.token },
  };
  if (!record) return { ...item, deleted: { BOOL: true }, [TTL_ATTRIBUTE]: removalAfter(now) };
  item.data = { S: record.data };
  item.writtenAt = { N: String(record.writtenAt) };
  if (record.guarded) item.guarded = { BOOL: true };
  if (record.endsAt === Number.POSITIVE_INFINITY) return item;
  return { ...item, endsAt: { N: String(record.endsAt) }, [TTL_ATTRIBUTE]: removalAfter(record.endsAt) };
}

export function decodeItem(item: Item): Slot {
  const writes = item.writes?.N;
  const token = item.token?.S;
  if (writes === undefined || token === undefined)
    return { stamp: UNREADABLE, record: unreadable(UNREADABLE) };
  const stamp = stampOf({ writes, token });
  const isOurFormat = item.format?.N === FORMAT.N;
  if (isOurFormat && item.deleted?.BOOL) return { stamp, record: undefined };
  const data = item.data?.S;
  const writtenAt = Number(item.writtenAt?.N);
  const endsAt = item.endsAt ? Number(item.endsAt.N) : Number.POSITIVE_INFINITY;
  if (!isOurFormat || !data || Number.isNaN(writtenAt + endsAt)) return { stamp, record: unreadable(stamp) };
  return { stamp, record: { data, stamp, writtenAt, endsAt, guarded: item.guarded !== undefined } };
}
