import { TOKEN_LENGTH } from '../../common/token.ts';
import { ABSENT, absent, type Draft, type Seen } from '../../store/contract.ts';

/*
 * A record is one string: a fixed-width envelope, then the data. The envelope is the record's stamp.
 *
 *   1 u Zk3vQ9x_Lm0a 5f2c81d0 1799086668123456 data
 *   | | |            |        the server's time of writing, in microseconds
 *   | | |            the incarnation that took the write: the start of master_replid
 *   | | the token of the request that wrote it
 *   | g if guarded, else u
 *   the format version
 */
export const INCARNATION_LENGTH = 8;
export const TIME_LENGTH = 16;
export const TOKEN_AT = 2;
export const INCARNATION_AT: number = TOKEN_AT + TOKEN_LENGTH;
const TIME_AT = INCARNATION_AT + INCARNATION_LENGTH;
export const ENVELOPE_LENGTH: number = TIME_AT + TIME_LENGTH;
/** The length of what a node says of itself in each reply: the last two fields of an envelope. */
export const ORIGIN_LENGTH: number = INCARNATION_LENGTH + TIME_LENGTH;

/** The node would not tell its incarnation, so every record counts as inherited. */
export const UNKNOWN_INCARNATION = '--------';
/** The node was not asked, so no record counts as inherited. */
export const ANY_INCARNATION = '________';
/** The stamp of anything under a name that is not a record. It matches any such thing. */
export const UNREADABLE = '!';

/** Classes are written out, since Lua has no counted repeats and V8 runs them slowly. */
function recordPattern(word: string, digit: string): string {
  return `^1[gu]${word.repeat(TIME_AT - TOKEN_AT)}${digit.repeat(TIME_LENGTH)}.`;
}

const RECORD = new RegExp(recordPattern('[\\w-]', '\\d'), 's');
export const LUA_RECORD: string = recordPattern('[%w_-]', '%d');

/** The part of an envelope that the client knows. A script adds the origin. */
export function envelopeStart(draft: Draft, token: string): string {
  return (draft.guarded ? '1g' : '1u') + token;
}

/** The time at `start`, in milliseconds. It is much quicker than `Number` on a slice. */
function timeAt(text: string, start: number): number {
  let micros = 0;
  for (let at = start; at < start + TIME_LENGTH; at++) micros = micros * 10 + (text.charCodeAt(at) - 48);
  return micros / 1000;
}

/** One reply of one node. It turns stored strings into what the contract says of them. */
export class Reading {
  readonly incarnation: string;
  readonly #now: number;
  readonly #origin: string;
  readonly #token: string | undefined;
  readonly #unwatched: boolean;
  /** The last record found and the last one written. The next is often alike: one request made them all. */
  #lastStored: string | undefined;
  #lastFound: Seen | undefined;
  #lastWritten: Seen | undefined;
  #lastGuarded: boolean | undefined;

  /** `token` is that of the request, if it could write. */
  constructor(origin: string, token: string | undefined, unwatched = false) {
    this.incarnation = origin.slice(0, INCARNATION_LENGTH);
    this.#now = timeAt(origin, INCARNATION_LENGTH);
    this.#origin = origin;
    this.#token = token;
    this.#unwatched = unwatched;
  }

  found(stored: string | null): Seen {
    if (stored === null) return absent(this.#now);
    if (stored === this.#lastStored) return this.#lastFound as Seen;
    if (!RECORD.test(stored)) return { ...absent(this.#now), data: '', stamp: UNREADABLE };
    const seen = this.#see(stored, stored.slice(ENVELOPE_LENGTH));
    if (seen.wrote) [this.#lastStored, this.#lastFound] = [stored, seen];
    return seen;
  }

  written(draft: Draft): Seen {
    const last = this.#lastWritten;
    if (last && draft.guarded === this.#lastGuarded)
      return draft.data === last.data ? last : { ...last, data: draft.data };
    this.#lastGuarded = draft.guarded;
    this.#lastWritten = this.#see(envelopeStart(draft, this.#token as string) + this.#origin, draft.data);
    return this.#lastWritten;
  }

  deleted(): Seen {
    const now = this.#now;
    const unwatched = this.#unwatched;
    return { data: undefined, stamp: ABSENT, writtenAt: 0, now, inherited: false, wrote: true, unwatched };
  }

  /** `text` starts with an envelope. */
  #see(text: string, data: string): Seen {
    const { incarnation } = this;
    const envelope = text.slice(0, ENVELOPE_LENGTH);
    const inherited =
      incarnation === UNKNOWN_INCARNATION ||
      (text.slice(INCARNATION_AT, TIME_AT) !== incarnation && incarnation !== ANY_INCARNATION);
    return {
      data,
      // Naming the heir gives an inherited record a new stamp after each restart.
      stamp: inherited ? envelope + incarnation : envelope,
      writtenAt: timeAt(text, TIME_AT),
      now: this.#now,
      inherited,
      wrote: text.slice(TOKEN_AT, INCARNATION_AT) === this.#token,
      unwatched: this.#unwatched,
    };
  }
}
