import type { Seen, Store } from '../store/contract.ts';
import { afterWrite } from '../store/moment.ts';
import { DAMAGED, type Found, landedInTime, MAX_RECEIPTS, type Receipt } from './record.ts';

/** A reply that took longer than this may come after the receipt has gone. */
const TRUSTED_FOR_MS = 8000;

/** What the rules need to know of a store. */
export interface Terms {
  readonly clock: Store['clock'];
  /** How long receipts, and a record that holds them, are kept at least. 0 where nothing is ever resent. */
  readonly keepMs: number;
  /** A delete writes even where it finds nothing. What has expired by our clock may be alive by another client's. */
  readonly deletesBlindly: boolean;
}

export function termsOf({ clock, local }: Pick<Store, 'clock' | 'local'>): Terms {
  // Where clients judge ages, the margin must also cover the gap between their clocks.
  const keepMs = local ? 0 : clock === 'store' ? 10_000 : 300_000;
  return { clock, keepMs, deletesBlindly: clock === 'client' };
}

/** Names one swap. A writer has one swap of a record under way at a time. */
export type Ticket = Pick<Receipt, 'writer' | 'serial'>;

/** The receipts for the next record: those still needed, then the ticket's own. */
export function withReceipt(base: Found, ticket: Ticket, now: number, terms: Terms): Receipt[] {
  if (terms.keepMs === 0) return [];
  const kept = receiptsIn(base).filter(
    ({ writer, at }) => writer !== ticket.writer && at > now - terms.keepMs,
  );
  kept.push({ writer: ticket.writer, serial: ticket.serial, at: afterWrite(0) });
  return kept.slice(-MAX_RECEIPTS);
}

export interface Attempt {
  readonly ticket: Ticket;
  /** The record that it was to replace. */
  readonly base: Found;
  readonly landBy: number;
  /** From before it was sent until after its reply. */
  readonly elapsedMs: number;
}

/**
 * When a swap took effect, or that it did not, or that nobody can tell. A refusal alone proves nothing:
 *
 * 1. Our swap lands, and its reply is lost.
 * 2. Another writer replaces the record.
 * 3. Our client sends the swap again, and the store refuses it.
 */
export function verdictOn(
  attempt: Attempt,
  reply: Seen,
  found: Found,
  terms: Terms,
): number | 'missed' | 'unknown' {
  const receipts = receiptsIn(found);
  const writtenAt = reply.data === undefined ? reply.now : reply.writtenAt;
  const landedAt = reply.wrote ? Math.floor(writtenAt) : receiptOf(attempt.ticket, receipts)?.at;
  if (landedAt !== undefined && landedInTime(landedAt, attempt.landBy)) return landedAt;
  if (terms.keepMs === 0) return 'missed';
  if (attempt.elapsedMs > TRUSTED_FOR_MS) return 'unknown';
  if (landedAt !== undefined || receipts.length < MAX_RECEIPTS) return 'missed';
  // A full list drops its oldest first, so ours would be here if an older one is.
  const oldest = receipts[0] as Receipt;
  const predatesUs =
    receiptOf(oldest, receiptsIn(attempt.base)) !== undefined ||
    (terms.clock === 'store' && oldest.at < reply.now - attempt.elapsedMs * 1.1 - 2);
  return predatesUs ? 'missed' : 'unknown';
}

function receiptOf(ticket: Ticket, receipts: readonly Receipt[]): Receipt | undefined {
  return receipts.find(({ writer, serial }) => writer === ticket.writer && serial === ticket.serial);
}

function receiptsIn(found: Found): readonly Receipt[] {
  return found === DAMAGED ? [] : found.receipts;
}
