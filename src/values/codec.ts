import { inspect } from 'node:util';
import { DevalueError, parse, stringify } from 'devalue';
import { messageOf, ValueError } from '../errors.ts';
import { EncodedValue } from './encoded.ts';
import { type Path, survey } from './survey.ts';
import type { ValueType, ValueTypes } from './types.ts';

// No JSON text starts with either letter.
const WITH_DATES = 'D';
const RICH = 'R';
const TYPE_LABEL = 'type:';

type Converters = Record<string, (value: never) => unknown>;
type Container = Record<string | number, unknown>;

/**
 * Turns values into one line of well-formed text, and back. Plain JSON is stored as it is, JSON with dates
 * beside the paths of those dates, and everything else by devalue, which is several times slower.
 */
export class Codec {
  readonly #types: readonly ValueType[];
  readonly #reducers: Converters = {};
  readonly #revivers: Converters = {};

  constructor(types: ValueTypes) {
    this.#types = Object.values(types);
    for (const [name, type] of Object.entries(types)) {
      // The array keeps a falsy encoding from reading as "not this type".
      const label = TYPE_LABEL + encodeURIComponent(name);
      this.#reducers[label] = (value: unknown) =>
        typeof value === 'object' && value !== null && type.is(value) && [type.encode(value)];
      this.#revivers[label] = ([encoded]: [unknown]) => type.decode(encoded);
    }
    this.#reducers.bytes = reduceBytes;
    this.#revivers.bytes = reviveBytes;
    this.#reducers.fields = reduceFields;
    this.#revivers.fields = reviveFields;
  }

  /** Throws a `ValueError` that names the field which cannot be stored. */
  encode(value: unknown, key: string): string {
    try {
      const { rich, dates } = survey(value, this.#types, key);
      if (rich) return RICH + escapeLoneSurrogates(stringify(value, this.#reducers as never));
      return dates.length === 0 ? JSON.stringify(value) : WITH_DATES + JSON.stringify([value, dates]);
    } catch (cause) {
      if (cause instanceof ValueError) throw cause;
      const path = `value${cause instanceof DevalueError ? cause.path : ''}`;
      const message = `The value cannot be stored, at ${path}: ${messageOf(cause)}`;
      throw new ValueError('UNSUPPORTED_VALUE', message, { key, path, cause });
    }
  }

  /** A new copy at each call. Throws a `ValueError` if the text is damaged or needs an unknown type. */
  decode(text: string, key: string): unknown {
    return this.#decode(text, key, this.#revivers);
  }

  /** As `decode`, with an `EncodedValue` for each instance of an unknown type. */
  decodeAnyType(text: string, key: string): unknown {
    return this.#decode(text, key, withStandIns(this.#revivers));
  }

  #decode(text: string, key: string, revivers: Converters): unknown {
    try {
      if (text[0] === WITH_DATES) return reviveDates(JSON.parse(text.slice(1)));
      return text[0] === RICH ? parse(text.slice(1), revivers as never) : JSON.parse(text);
    } catch (cause) {
      // The parser's own message quotes the value, so it stays in `cause`.
      throw new ValueError('DAMAGED_RECORD', 'A stored value could not be decoded.', { key, cause });
    }
  }
}

/** devalue looks a reviver up by its label, and has no hook for labels that it does not know. */
function withStandIns(known: Converters): Converters {
  const reviverOf = (label: string): Converters[string] | undefined => {
    if (Object.hasOwn(known, label)) return known[label];
    if (!label.startsWith(TYPE_LABEL)) return undefined;
    return ([encoded]: [unknown]) =>
      new EncodedValue(decodeURIComponent(label.slice(TYPE_LABEL.length)), encoded);
  };
  return new Proxy<Converters>(
    {},
    {
      get: (_, label: string) => reviverOf(label),
      getOwnPropertyDescriptor: (_, label: string) => reviverOf(label) && { configurable: true },
    },
  );
}

function reviveDates(stored: [value: unknown, dates: Path[]]): unknown {
  for (const path of stored[1]) {
    let holder = stored as unknown as Container;
    let field: string | number = 0;
    for (const step of path) {
      holder = holder[field] as Container;
      if (!Object.hasOwn(holder, step)) throw new Error('A date is missing.');
      field = step;
    }
    const text = holder[field];
    const date = new Date(text as string);
    if (typeof text !== 'string' || Number.isNaN(date.getTime())) throw new Error('A date is unreadable.');
    holder[field] = date;
  }
  return stored[0];
}

function escapeLoneSurrogates(json: string): string {
  return json.replace(/[\ud800-\udfff]/gu, (lone) => `\\u${lone.charCodeAt(0).toString(16)}`);
}

const isField = Object.prototype.propertyIsEnumerable;

type Fields = [hasPrototype: boolean, entries: [string, unknown][]];

/** devalue refuses a field named `__proto__`, which any JSON may have, and an object's own way to print. */
function reduceFields(value: unknown): Fields | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  if (!isField.call(value, '__proto__') && !isField.call(value, inspect.custom)) return undefined;
  if (Object.prototype.toString.call(value) !== '[object Object]') return undefined;
  return [Object.getPrototypeOf(value) !== null, Object.entries(value)];
}

function reviveFields([hasPrototype, entries]: Fields): object {
  const value = Object.fromEntries(entries);
  return hasPrototype ? value : Object.setPrototypeOf(value, null);
}

/** devalue would store the whole buffer behind a view, and give a Buffer back as a Uint8Array. */
function reduceBytes(value: unknown): [string, string] | undefined {
  if (!ArrayBuffer.isView(value)) return undefined;
  const bytes = Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  return [Buffer.isBuffer(value) ? 'Buffer' : value.constructor.name, bytes.toString('base64')];
}

function reviveBytes([kind, base64]: [string, string]): ArrayBufferView {
  // Copied out of Node's shared pool, where it would expose and alias other data.
  const { buffer } = new Uint8Array(Buffer.from(base64, 'base64'));
  if (kind === 'Buffer') return Buffer.from(buffer);
  if (!/^(Big)?(Int|Uint|Float)\d+(Clamped)?Array$/.test(kind)) throw new Error('Unknown kind of bytes.');
  return new (Reflect.get(globalThis, kind) as Uint8ArrayConstructor)(buffer);
}
