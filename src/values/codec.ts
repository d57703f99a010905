import { DevalueError } from 'devalue';
import { messageOf, ValueError } from '../errors.ts';
import { readWithDates, writeWithDates } from './dates.ts';
import { EncodedValue } from './encoded.ts';
import { type Legend, readWithLegend, writeWithLegend } from './legend.ts';
import { type Converters, readRich, reducersFor, reviversFor, writeRich } from './rich.ts';
import { survey } from './survey.ts';
import type { LabelledType, Origins, ValueTypes } from './types.ts';

// No JSON text starts with one of these letters.
const TEXT = 'T';
const WITH_LEGEND = 'L';
const WITH_DATES = 'D';
const RICH = 'R';
const TYPE_LABEL = 'type:';

export interface CodecOptions {
  /** The values can be loaded again, so they may take quick forms that not every release can read. */
  readonly reloadable?: boolean;
  /** Text of this length is sure to fit the store. */
  readonly safeLength?: number;
}

/** Turns values into well-formed text without NUL, in the quickest form that holds them, and back. */
export class Codec {
  readonly #types: readonly LabelledType[];
  readonly #reloadable: boolean;
  readonly #safeLength: number;
  readonly #reducers: Converters;
  readonly #revivers: Converters;

  constructor(
    types: ValueTypes,
    { reloadable = false, safeLength = Number.POSITIVE_INFINITY }: CodecOptions = {},
  ) {
    this.#reloadable = reloadable;
    this.#safeLength = safeLength;
    this.#types = Object.entries(types).map(([name, type]) => ({
      label: TYPE_LABEL + encodeURIComponent(name),
      type,
    }));
    this.#reducers = reducersFor(this.#types);
    this.#revivers = reviversFor(this.#types);
  }

  /** Throws a `ValueError` that names the field which cannot be stored. */
  encode(value: unknown, key: string): string {
    if (this.#reloadable && typeof value === 'string' && isStorable(value)) return TEXT + value;
    try {
      const { rich, legend, characters } = survey(value, this.#types, key);
      if (!rich && !legend) return JSON.stringify(value);
      // Rules know "no row" by its text, so a bare `undefined` has one form.
      const mayBeQuick = !rich && value !== undefined && characters <= this.#safeLength;
      const quick = legend && mayBeQuick ? this.#writeQuickly(value, legend) : undefined;
      if (quick && quick.length <= this.#safeLength) return quick;
      // Only this form stores repeated parts once.
      const compact = RICH + writeRich(value, this.#reducers);
      return quick && quick.length <= compact.length ? quick : compact;
    } catch (cause) {
      if (cause instanceof ValueError) throw cause;
      const path = `value${cause instanceof DevalueError ? cause.path : ''}`;
      const message = `The value cannot be stored, at ${path}: ${messageOf(cause)}`;
      throw new ValueError('UNSUPPORTED_VALUE', message, { key, path, cause });
    }
  }

  /**
   * A new copy at each call, whose registered instances are noted in `origins`. Throws a `ValueError` if the
   * text is damaged or needs an unknown type.
   */
  decode(text: string, key: string, origins?: Origins): unknown {
    const noting = origins && this.#types.length > 0;
    return this.#decode(text, key, noting ? reviversFor(this.#types, origins) : this.#revivers);
  }

  /** As `decode`, with an `EncodedValue` for each instance of an unknown type. */
  decodeAnyType(text: string, key: string): unknown {
    return this.#decode(text, key, withUnknownTypes(this.#revivers));
  }

  #writeQuickly(value: unknown, legend: Legend): string | undefined {
    if (this.#reloadable) return WITH_LEGEND + writeWithLegend(value, legend, this.#encodeType);
    const json = writeWithDates(value, legend);
    return json && WITH_DATES + json;
  }

  #decode(text: string, key: string, revivers: Converters): unknown {
    try {
      if (text[0] === TEXT) return text.slice(1);
      if (text[0] === WITH_LEGEND)
        return readWithLegend(text.slice(1), (label, encoded) => decodeType(revivers, label, encoded));
      if (text[0] === WITH_DATES) return readWithDates(text.slice(1));
      return text[0] === RICH ? readRich(text.slice(1), revivers) : JSON.parse(text);
    } catch (cause) {
      // The parser's own message quotes the value, so it stays in `cause`.
      throw new ValueError('DAMAGED_RECORD', 'A stored value could not be decoded.', { key, cause });
    }
  }

  readonly #encodeType = (wanted: string, instance: unknown): unknown =>
    this.#types.find(({ label }) => label === wanted)?.type.encode(instance);
}

function isStorable(text: string): boolean {
  return text.isWellFormed() && !text.includes('\0');
}

function decodeType(revivers: Converters, label: string, encoded: unknown): unknown {
  const revive = label.startsWith(TYPE_LABEL) ? revivers[label] : undefined;
  if (!revive) throw new Error(`A stand-in for ${label} is unreadable.`);
  return revive([encoded] as never);
}

/** devalue looks a reviver up by its label, and has no hook for labels that it does not know. */
function withUnknownTypes(known: Converters): Converters {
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
