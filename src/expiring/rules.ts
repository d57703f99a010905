import { ArgumentError, ValueError } from '../errors.ts';
import { ABSENT, type Draft, type Seen } from '../store/contract.ts';
import { absolute, afterWrite } from '../store/moment.ts';
import { type Terms, type Ticket, withReceipt } from './receipts.ts';
import { DAMAGED, type Entry, type Found, formatRecord } from './record.ts';

export type Operation =
  | { readonly kind: 'get' | 'delete' }
  | { readonly kind: 'set' | 'add'; readonly payload: string; readonly ttlMs: number }
  | { readonly kind: 'touch'; readonly ttlMs: number }
  | { readonly kind: 'take'; accepts(payload: string): boolean }
  | { readonly kind: 'increment'; readonly by: number; readonly ttlMs: number };

/** The entry that an operation read, wrote or removed; `undefined` if it did none of these; or its error. */
export type Outcome = Entry | undefined | Error;

/** A record as it was seen. */
export interface View {
  readonly seen: Seen;
  readonly found: Found;
  /** When, on the monotonic clock. */
  readonly seenAt: number;
}

export interface Write {
  readonly draft: Draft | undefined;
  readonly landBy: number;
}

export interface Plan {
  /** One for each operation. With a `write`, they hold only if it lands before `landBy`. */
  readonly outcomes: readonly Outcome[];
  readonly write: Write | undefined;
}

type State = Entry | undefined | typeof DAMAGED;

function liveEntry({ seen, found }: View): State {
  if (found === DAMAGED) return DAMAGED;
  return found.entry && found.entry.deadline > seen.now ? found.entry : undefined;
}

export function damagedRecord(key: string): ValueError {
  const message = 'A stored record is damaged, or of a later format. set or delete replaces it.';
  return new ValueError('DAMAGED_RECORD', message, { key });
}

/** Carries out the operations in order, as one change of the record. */
export function plan(
  view: View,
  operations: readonly Operation[],
  key: string,
  ticket: Ticket,
  terms: Terms,
): Plan {
  const first = liveEntry(view);
  let state = first;
  let changed = false;
  const outcomes = operations.map((operation): Outcome => {
    try {
      const [next, outcome] = step(state, operation, key);
      changed ||= next !== state || (operation.kind === 'delete' && terms.deletesBlindly);
      state = next;
      return outcome;
    } catch (error) {
      return error as Error;
    }
  });
  if (state === DAMAGED || !changed) return { outcomes, write: undefined };
  return { outcomes, write: writeOf(view, first, state, ticket, terms) };
}

function step(state: State, operation: Operation, key: string): [State, Entry | undefined] {
  const entry = state === DAMAGED ? undefined : state;
  if (operation.kind === 'delete') return [undefined, entry];
  if (state === DAMAGED && operation.kind !== 'set') throw damagedRecord(key);
  switch (operation.kind) {
    case 'get':
      return [entry, entry];
    case 'set':
    case 'add':
      if (entry && operation.kind === 'add') return [entry, undefined];
      return writes(operation.payload, afterWrite(operation.ttlMs));
    case 'touch':
      return entry ? writes(entry.payload, afterWrite(operation.ttlMs)) : [undefined, undefined];
    case 'take':
      return entry && operation.accepts(entry.payload) ? [undefined, entry] : [entry, undefined];
    case 'increment':
      return writes(
        sum(entry?.payload ?? '0', operation.by, key),
        entry?.deadline ?? afterWrite(operation.ttlMs),
      );
  }
}

function writes(payload: string, deadline: number): [Entry, Entry] {
  const entry = { payload, deadline };
  return [entry, entry];
}

/** A count is stored as its digits, which is also how the codec stores that number. */
function sum(payload: string, by: number, key: string): string {
  const count = Number(payload);
  if (!Number.isSafeInteger(count)) {
    throw new ArgumentError('increment needs a key that holds a whole number, or nothing.', { key });
  }
  if (!Number.isSafeInteger(count + by)) {
    throw new ArgumentError('The count would leave the range of safe integers.', { key });
  }
  return String(count + by);
}

function writeOf(view: View, first: State, entry: Entry | undefined, ticket: Ticket, terms: Terms): Write {
  const { seen, found } = view;
  const landBy = landingLimit(seen, first, terms);
  if (!entry && terms.keepMs === 0) return { draft: undefined, landBy };
  const receipts = withReceipt(found, ticket, seen.now, terms);
  const now = Math.floor(seen.now);
  const lifeMs = entry ? absolute(entry.deadline, now) - now : 0;
  const data = formatRecord({ entry, receipts }, landBy);
  return { draft: { data, ttlMs: Math.max(lifeMs, terms.keepMs), durable: true }, landBy };
}

function landingLimit(seen: Seen, first: State, { keepMs }: Terms): number {
  // The record outlasts its entry, so a swap could land after the deadline and bring the entry back.
  if (first && first !== DAMAGED) return first.deadline;
  // "Absent" comes round again, so a copy of this swap could land once the first has been and gone.
  return seen.stamp === ABSENT && keepMs > 0 ? Math.floor(seen.now) + keepMs : 0;
}
