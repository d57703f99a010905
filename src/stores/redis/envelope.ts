import { TOKEN_LENGTH } from '../../common/token.ts';
import { absent, type Draft, type Seen } from '../../store/contract.ts';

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

const RECORD = new RegExp(`^1[gu][\\w-]{${TIME_AT - TOKEN_AT}}\\d{${TIME_LENGTH}}[^]`);
/** The same test, as a Lua pattern. */
export const LUA_RECORD: string = `^1[gu]${'[%w_-]'.repeat(TIME_AT - TOKEN_AT)}${'%d'.repeat(TIME_LENGTH)}.`;

/** The part of an envelope that the client knows. A script adds the origin. */
export function envelopeStart(draft: Draft, token: string): string {
  return (draft.guarded ? '1g' : '1u') + token;
}

/** One reply of one node. It turns stored strings into what the contract says of them. */
export class Reading {
  readonly now: number;
  readonly incarnation: string;
  readonly token: string | undefined;
  readonly unwatched: boolean;
  readonly #origin: string;

  /** `token` is that of the request, if it could write. */
  constructor(origin: string, token: string | undefined, unwatched = false) {
    this.#origin = origin;
    this.incarnation = origin.slice(0, INCARNATION_LENGTH);
    this.now = Number(origin.slice(INCARNATION_LENGTH)) / 1000;
    this.token = token;
    this.unwatched = unwatched;
  }

  found(stored: string | null): Seen {
    if (stored === null) return absent(this.now);
    if (RECORD.test(stored)) return new SeenRecord(this, stored, stored.slice(ENVELOPE_LENGTH));
    return { ...absent(this.now), data: '', stamp: UNREADABLE };
  }

  written(draft: Draft): Seen {
    return new SeenRecord(this, envelopeStart(draft, this.token as string) + this.#origin, draft.data);
  }

  deleted(): Seen {
    return { ...absent(this.now, true), unwatched: this.unwatched };
  }
}

/** Fields are worked out when asked for, since a hit needs few of them. */
class SeenRecord implements Seen {
  readonly data: string;
  readonly now: number;
  readonly #reading: Reading;
  /** Starts with the envelope. */
  readonly #text: string;

  constructor(reading: Reading, text: string, data: string) {
    this.data = data;
    this.now = reading.now;
    this.#reading = reading;
    this.#text = text;
  }

  /** An inherited record's stamp also names the heir, so it changes with each restart. */
  get stamp(): string {
    const envelope = this.#text.slice(0, ENVELOPE_LENGTH);
    return this.inherited ? envelope + this.#reading.incarnation : envelope;
  }

  get writtenAt(): number {
    return Number(this.#text.slice(TIME_AT, ENVELOPE_LENGTH)) / 1000;
  }

  get inherited(): boolean {
    const { incarnation } = this.#reading;
    if (incarnation === ANY_INCARNATION) return false;
    return incarnation === UNKNOWN_INCARNATION || this.#text.slice(INCARNATION_AT, TIME_AT) !== incarnation;
  }

  get wrote(): boolean {
    const { token } = this.#reading;
    return token !== undefined && this.#text.slice(TOKEN_AT, INCARNATION_AT) === token;
  }

  get unwatched(): boolean {
    return this.#reading.unwatched;
  }
}
