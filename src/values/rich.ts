// Any value that can be stored, by way of devalue. It is several times slower than JSON.
import { inspect } from 'node:util';
import { parse, stringify } from 'devalue';
import type { LabelledType, Origins } from './types.ts';

/** By label. */
export type Converters = Record<string, (value: never) => unknown>;

export function reducersFor(types: readonly LabelledType[]): Converters {
  const reducers: Converters = {};
  for (const { label, type } of types) {
    // The array keeps a falsy encoding from reading as "not this type".
    reducers[label] = (value: unknown) =>
      typeof value === 'object' && value !== null && type.is(value) && [type.encode(value)];
  }
  return { ...reducers, bytes: reduceBytes, fields: reduceFields };
}

/** `origins` is told of each instance that they make. */
export function reviversFor(types: readonly LabelledType[], origins?: Origins): Converters {
  const revivers: Converters = {};
  for (const { label, type } of types) {
    revivers[label] = ([encoded]: [unknown]) => {
      const instance = type.decode(encoded);
      origins?.set(instance, { type, encoded });
      return instance;
    };
  }
  return { ...revivers, bytes: reviveBytes, fields: reviveFields };
}

export function writeRich(value: unknown, reducers: Converters): string {
  return escapeLoneSurrogates(stringify(value, reducers as never));
}

export function readRich(text: string, revivers: Converters): unknown {
  return parse(text, revivers as never);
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
