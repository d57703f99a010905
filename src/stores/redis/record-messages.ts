// The arguments of the record scripts, and what their replies mean.
import { type Draft, type Result, type Seen, type Swap, UNGUARDED } from '../../store/contract.ts';
import { ENVELOPE_LENGTH, envelopeStart, ORIGIN_LENGTH, Reading, UNKNOWN_INCARNATION } from './envelope.ts';
import { Refusal } from './record-scripts.ts';
import { INFO_DENIED } from './script.ts';

const FULL =
  'it is full (OOM) and may not evict. Raise maxmemory. Only a server without locks and expiring records may have another maxmemory-policy.';
/** Lua hashes every string that it builds, so a large record gets its envelope after it has been stored. */
const PADDED_FROM_LENGTH = 1024;
const PADDING = ' '.repeat(ENVELOPE_LENGTH);

/** What a key holds, as a script or MGET gives it. */
export type Stored = string | null;

/** One call of the store. Every request that it makes has its token, and so recognises the others' writes. */
export interface ReadCall {
  readonly create: Draft | undefined;
  readonly token: string;
}

export function readOrder(extent: 'w' | 'e', { create, token }: ReadCall): string {
  if (!create) return extent;
  return `${extent}${create.durable ? 'd' : '-'}${create.ttlMs} ${envelopeStart(create, token)} ${create.data}`;
}

export function readResults(reply: Stored[], { create, token }: ReadCall): Result[] {
  const reading = new Reading(reply.pop() as string, token);
  const refused = create && !create.durable && reading.incarnation === UNKNOWN_INCARNATION;
  const refusal = refused ? new Error(INFO_DENIED) : undefined;
  return reply.map((stored) => (stored === null && refusal ? refusal : reading.found(stored)));
}

/** The swaps of a batch often differ only in their data, or not at all, and each argument costs both sides. */
export function swapArguments(swaps: readonly Swap[], token: string): string[] {
  const args = [token, swaps.some(({ expected }) => expected === UNGUARDED) ? 'b' : '-', ''];
  let digits = '';
  let last: Swap | undefined;
  for (const swap of swaps) {
    const { expected, draft } = swap;
    const given = argumentsAfter(last, swap);
    if (given > 0) args.push(isPadded(draft) ? PADDING + draft?.data : (draft?.data ?? ''));
    if (given > 1) args.push(draft ? modeOf(draft) : '');
    if (given > 2) args.push(expected);
    digits += given;
    last = swap;
  }
  args[2] = digits;
  return args;
}

function argumentsAfter(last: Swap | undefined, { expected, draft }: Swap): number {
  if (last?.expected !== expected) return 3;
  const sameMode =
    last.draft?.ttlMs === draft?.ttlMs &&
    last.draft?.guarded === draft?.guarded &&
    last.draft?.durable === draft?.durable &&
    isPadded(last.draft) === isPadded(draft);
  if (!sameMode) return 2;
  return last.draft?.data === draft?.data ? 0 : 1;
}

function isPadded(draft: Draft | undefined): boolean {
  return draft !== undefined && draft.data.length >= PADDED_FROM_LENGTH;
}

function modeOf(draft: Draft): string {
  return `${draft.guarded ? 'g' : 'u'}${draft.durable ? 'd' : '-'}${isPadded(draft) ? 'p' : '-'}${draft.ttlMs}`;
}

export function swapResults(reply: readonly string[], swaps: readonly Swap[], token: string): Result[] {
  const summary = reply[0] as string;
  const reading = new Reading(summary.slice(0, ORIGIN_LENGTH), token, summary[ORIGIN_LENGTH] === '1');
  let deleted: Seen | undefined;
  const results: Result[] = swaps.map(({ draft }) => {
    if (draft) return reading.written(draft);
    deleted ??= reading.deleted();
    return deleted;
  });
  for (let at = 1; at < reply.length; at++) {
    const note = reply[at] as string;
    const place = Number(note.slice(1)) - 1;
    if (note[0] === Refusal.found) results[place] = reading.found(reply[++at] as string);
    else if (note[0] === Refusal.absent) results[place] = reading.found(null);
    else results[place] = new Error(note[0] === Refusal.full ? FULL : INFO_DENIED);
  }
  return results;
}
