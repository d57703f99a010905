import type { Seen } from '../store/contract.ts';
import { absolute, type Moment } from '../store/moment.ts';

export const MAX_RECEIPTS = 128;
/** The most that a record adds to its value: without receipts, and with the longest list of them. */
export const BARE_HEADER_BYTES = 64;
export const FULL_HEADER_BYTES = 6144;

/** An encoded value, and when it ends. */
export interface Entry {
  readonly payload: string;
  readonly deadline: Moment;
}

/** Says that one swap landed, and when. Later writers carry it along. */
export interface Receipt {
  readonly writer: string;
  readonly serial: number;
  readonly at: Moment;
}

export interface ExpiringRecord {
  /** `undefined` once it has been taken or deleted. */
  readonly entry: Entry | undefined;
  /** Oldest first, and at most one for each writer. */
  readonly receipts: readonly Receipt[];
}

/** In the place of a record that is not in this format. */
export const DAMAGED = 'damaged';
export type Found = ExpiringRecord | typeof DAMAGED;

const NOTHING: ExpiringRecord = { entry: undefined, receipts: [] };
const HEADER = new RegExp(
  `^x1 (-?\\d{1,15}) (\\d{1,15})((?: [\\w-]{1,12}:\\d{1,15}:-?\\d{1,15}){0,${MAX_RECEIPTS}})\\n`,
);

/**
 * `x1 DEADLINE LAND_BY WRITER:SERIAL:AT ...`, a line break, and the payload. If the store writes the record
 * at `landBy` or later, it holds no entry. A `landBy` of 0 sets no such limit.
 */
export function formatRecord({ entry, receipts }: ExpiringRecord, landBy: number): string {
  let header = `x1 ${entry?.deadline ?? 0} ${landBy}`;
  for (const { writer, serial, at } of receipts) header += ` ${writer}:${serial}:${at}`;
  return `${header}\n${entry?.payload ?? ''}`;
}

export function landedInTime(landedAt: number, landBy: number): boolean {
  return landBy === 0 || landedAt < landBy;
}

/** Every moment in the result is absolute, in whole milliseconds. The entry may have expired. */
export function parseRecord({ data, writtenAt }: Pick<Seen, 'data' | 'writtenAt'>): Found {
  if (data === undefined) return NOTHING;
  const match = HEADER.exec(data);
  if (!match) return DAMAGED;
  const [header, deadline, landBy, list] = match as unknown as [string, string, string, string];
  const landedAt = Math.floor(writtenAt);
  const receipts = list
    .split(' ')
    .slice(1)
    .map((text) => {
      const [writer, serial, at] = text.split(':') as [string, string, string];
      return { writer, serial: Number(serial), at: absolute(Number(at), landedAt) };
    });
  const payload = data.slice(header.length);
  if (payload === '' || !landedInTime(landedAt, Number(landBy))) return { entry: undefined, receipts };
  return { entry: { payload, deadline: absolute(Number(deadline), landedAt) }, receipts };
}
