import { checkInteger, checkKey, checkOptionNames, MAX_TTL_MS } from '../common/checks.ts';
import { ClosedError, OptionError, ValueError } from '../errors.ts';
import { STORE_OPTION_NAMES, type StoreOptions, storeSettings } from '../store/store-options.ts';
import { memoryStore } from '../stores/in-process/store.ts';
import { Codec } from '../values/codec.ts';
import { checkTypes, type ValueTypes } from '../values/types.ts';
import { equalTo } from './equality.ts';
import { BARE_HEADER_BYTES, FULL_HEADER_BYTES } from './record.ts';
import { type Answer, Updater } from './updater.ts';

export interface ExpiringMapOptions extends StoreOptions {
  /** The lifetime of a record, unless a call gives its own. */
  ttlMs: number;
  /** Your own classes, by the name under which they are stored. */
  types?: ValueTypes;
}

export interface LifetimeOptions {
  /** In place of the map's `ttlMs`. */
  ttlMs?: number;
}

export interface IncrementOptions extends LifetimeOptions {
  /** A whole number, which may be negative. Default 1. */
  by?: number;
}

export interface TakeOptions<Value> {
  /** Take the record only if it holds this value. Compared in constant time. */
  ifEquals?: Value;
}

export interface Count {
  /** The count with this call included. */
  readonly count: number;
  /** The time left of the window. */
  readonly ttlMs: number;
}

/**
 * Records that end at a deadline: logins, one-time codes, rate limits. Each method is atomic across
 * processes, and takes effect once even if the client resends it. An expired record is never returned.
 *
 * When the store fails, a call rejects with a `StoreError`, and may or may not have taken effect.
 */
export class ExpiringMap<Value = unknown> {
  readonly #updater: Updater;
  readonly #codec: Codec;
  readonly #ttlMs: number;
  readonly #maxDataBytes: number;
  readonly #headerBytes: number;
  #closing: Promise<void> | undefined;

  constructor(options: ExpiringMapOptions) {
    checkOptionNames(options, [...STORE_OPTION_NAMES, 'ttlMs', 'types']);
    this.#ttlMs = checkInteger('ttlMs', options.ttlMs, 1, MAX_TTL_MS);
    this.#codec = new Codec(checkTypes(options.types ?? {}));
    const settings = storeSettings(options, memoryStore);
    const { local, maxDataBytes } = settings.store;
    this.#maxDataBytes = maxDataBytes;
    this.#headerBytes = local ? BARE_HEADER_BYTES : FULL_HEADER_BYTES;
    this.#updater = new Updater(settings);
  }

  /** A copy of the value, or `undefined`. The deadline stays as it is. */
  async get(key: string): Promise<Value | undefined> {
    this.#check(key);
    const found = await this.#updater.run(key, { kind: 'get' });
    return found && (this.#codec.decode(found.payload, key) as Value);
  }

  /** Stores the value with a new deadline, in place of whatever is there. */
  async set(key: string, value: Value, options?: LifetimeOptions): Promise<void> {
    await this.#write('set', key, value, options);
  }

  /** Stores the value only if the key holds none, and says whether it did. Of rival calls, one wins. */
  async add(key: string, value: Value, options?: LifetimeOptions): Promise<boolean> {
    return (await this.#write('add', key, value, options)) !== undefined;
  }

  /** Moves the deadline to `ttlMs` from now. `false` if there is no record: it never brings one back. */
  async touch(key: string, options?: LifetimeOptions): Promise<boolean> {
    this.#check(key);
    return (await this.#updater.run(key, { kind: 'touch', ttlMs: this.#lifetime(options) })) !== undefined;
  }

  /** Reads and deletes. At most one caller gets the value. A record that fails `ifEquals` stays. */
  async take(key: string, options: TakeOptions<Value> = {}): Promise<Value | undefined> {
    this.#check(key);
    checkOptionNames(options, ['ifEquals']);
    // A form that lacks its code must not take whatever is stored.
    if ('ifEquals' in options && options.ifEquals === undefined) {
      throw new OptionError('ifEquals', 'is undefined. To take any value, leave the key out altogether.');
    }
    const matches = 'ifEquals' in options ? equalTo(options.ifEquals, this.#codec, key) : () => true;
    // Decoded before it is taken, so that a value which this process cannot read is not lost.
    const accepts = (payload: string): boolean => matches(this.#codec.decode(payload, key));
    const taken = await this.#updater.run(key, { kind: 'take', accepts });
    return taken && (this.#codec.decode(taken.payload, key) as Value);
  }

  /** Adds to the key's count. The window starts at the first count, and later counts do not move it. */
  async increment(key: string, options?: IncrementOptions): Promise<Count> {
    this.#check(key);
    const ttlMs = this.#lifetime(options, ['ttlMs', 'by']);
    const by = checkInteger('by', options?.by ?? 1, Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
    const { payload, leftMs } = (await this.#updater.run(key, { kind: 'increment', by, ttlMs })) as Answer;
    return { count: Number(payload), ttlMs: leftMs };
  }

  /** Removes the record for every process, and says whether there was one. */
  async delete(key: string): Promise<boolean> {
    this.#check(key);
    return (await this.#updater.run(key, { kind: 'delete' })) !== undefined;
  }

  /** Lets the calls already made finish, and refuses new ones. Records and your client stay as they are. */
  close(): Promise<void> {
    this.#closing ??= this.#updater.close();
    return this.#closing;
  }

  #check(key: unknown): void {
    if (this.#closing) throw new ClosedError('ExpiringMap');
    checkKey(key);
  }

  #lifetime(options: LifetimeOptions | undefined, known: readonly string[] = ['ttlMs']): number {
    if (options === undefined) return this.#ttlMs;
    checkOptionNames(options, known);
    return checkInteger('ttlMs', options.ttlMs ?? this.#ttlMs, 1, MAX_TTL_MS);
  }

  #write(
    kind: 'set' | 'add',
    key: string,
    value: Value,
    options?: LifetimeOptions,
  ): Promise<Answer | undefined> {
    this.#check(key);
    const ttlMs = this.#lifetime(options);
    if (value === undefined) {
      const message =
        'The value cannot be undefined, which stands for no record. Store null, or call delete.';
      throw new ValueError('UNSUPPORTED_VALUE', message, { key, path: 'value' });
    }
    const payload = this.#codec.encode(value, key);
    const bytes = Buffer.byteLength(payload);
    if (bytes + this.#headerBytes > this.#maxDataBytes) {
      const message =
        `The value takes ${bytes} bytes, and its record needs ${this.#headerBytes} more; ` +
        `this store holds at most ${this.#maxDataBytes}.`;
      throw new ValueError('VALUE_TOO_LARGE', message, { key });
    }
    return this.#updater.run(key, { kind, payload, ttlMs });
  }
}
