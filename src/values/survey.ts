import { inspect } from 'node:util';
import { ValueError } from '../errors.ts';
import type { ValueType } from './types.ts';

/** Deeper than this, a value is taken to contain itself. */
const MAX_DEPTH = 256;
const PATH_STEPS_SHOWN = 12;

export type Path = (string | number)[];

/** What a value needs beyond JSON. */
export interface Survey {
  /** It holds something other than JSON and valid dates. */
  rich: boolean;
  /** Where its dates are. */
  readonly dates: Path[];
}

const ownsField = Object.prototype.hasOwnProperty;
const TYPED_ARRAY: unknown = Object.getPrototypeOf(Uint8Array);

/** Walks a value, and refuses what would not come back as it went in. */
export function survey(value: unknown, types: readonly ValueType[], key: string): Survey {
  const surveyor = new Surveyor(types, key);
  surveyor.visit(value);
  return surveyor;
}

class Surveyor implements Survey {
  rich = false;
  readonly dates: Path[] = [];
  readonly #path: Path = [];
  readonly #types: readonly ValueType[];
  readonly #key: string;

  constructor(types: readonly ValueType[], key: string) {
    this.#types = types;
    this.#key = key;
  }

  visit(value: unknown): void {
    if (typeof value === 'string' || typeof value === 'boolean' || value === null) return;
    if (typeof value === 'number') this.rich ||= !Number.isFinite(value) || Object.is(value, -0);
    else if (typeof value === 'object') this.#visitObject(value);
    else if (typeof value === 'bigint' || value === undefined) this.rich = true;
    else this.#refuse(`a ${typeof value}`);
  }

  #visitChild(step: string | number, child: unknown): void {
    if (typeof child === 'string') return;
    if (this.#path.push(step) > MAX_DEPTH) this.#refuse(`circular, or nested more than ${MAX_DEPTH} deep`);
    this.visit(child);
    this.#path.pop();
  }

  #visitObject(value: object): void {
    const type = this.#types.length > 0 ? this.#types.find((candidate) => candidate.is(value)) : undefined;
    const prototype: object | null = Object.getPrototypeOf(value);
    if (type) {
      this.rich = true;
      this.#visitChild('(encoded)', type.encode(value));
    } else if (prototype === Object.prototype) {
      this.#visitFields(value);
    } else if (prototype === Array.prototype) {
      this.#visitItems(value as unknown[]);
    } else {
      this.#visitBuiltIn(value, prototype);
    }
  }

  #visitFields(value: object): void {
    this.rich ||= hasToJson(value);
    for (const field in value) {
      // Of the ways to skip inherited fields, V8 makes only this one free.
      if (ownsField.call(value, field)) this.#visitChild(field, (value as Record<string, unknown>)[field]);
    }
    for (const symbol of Object.getOwnPropertySymbols(value)) {
      // How an object prints is no part of its data. Prisma sets that on rows with computed fields.
      if (symbol !== inspect.custom && Object.prototype.propertyIsEnumerable.call(value, symbol))
        this.#refuse(`an object with a symbol key, ${String(symbol)}`);
    }
  }

  #visitItems(items: readonly unknown[]): void {
    this.rich ||= hasToJson(items);
    if (Object.values(items).length > items.length) this.#refuse('an array with named fields');
    for (let index = 0; index < items.length; index++) this.#visitChild(index, items[index]);
  }

  /** Built-ins are known by name, since a test runner's sandbox has its own `Object` and `Date`. */
  #visitBuiltIn(value: object, prototype: object | null): void {
    const kind = prototype === null ? 'Object' : builtInName(value, prototype);
    if ((kind === 'Date' || kind === 'Map' || kind === 'Set') && Object.keys(value).length > 0) {
      this.#refuse(`a ${kind} with fields of its own`);
    }
    if (kind === 'Date' && !Number.isNaN((value as Date).getTime())) {
      // Some applications replace Date's toJSON, to change how their responses show dates.
      this.rich ||= (value as Date).toJSON() !== (value as Date).toISOString();
      this.dates.push([...this.#path]);
      return;
    }
    this.rich ||= prototype === null || (kind !== 'Object' && kind !== 'Array');
    if (kind === 'Object') this.#visitFields(value);
    else if (kind === 'Array') this.#visitItems(value as unknown[]);
    else if (kind === 'Set') this.#visitItems([...(value as Set<unknown>)]);
    else if (kind === 'Map') this.#visitEntries(value as Map<unknown, unknown>);
    else if (kind !== 'Date' && !isBytes(value)) {
      const advice = Array.isArray(value) ? ' Copy it with [...rows], or register it' : ' Register it';
      this.#refuse(`an instance of ${value.constructor?.name || 'a class'}`, `${advice} in types.`);
    }
  }

  #visitEntries(map: Map<unknown, unknown>): void {
    for (const [key, item] of map) {
      this.#visitChild('(key)', key);
      this.#visitChild(typeof key === 'object' ? '(item)' : String(key), item);
    }
  }

  #refuse(what: string, advice = ''): never {
    const steps = this.#path.slice(0, PATH_STEPS_SHOWN);
    const path = `value${steps.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`)).join('')}`;
    const message = `The value cannot be stored: ${path} is ${what}.${advice}`;
    throw new ValueError('UNSUPPORTED_VALUE', message, { key: this.#key, path });
  }
}

/** The name of the built-in class that `value` is a direct instance of. */
function builtInName(value: object, prototype: object): string | undefined {
  const name = Object.prototype.toString.call(value).slice('[object '.length, -1);
  // Fake timers replace Date with a subclass, whose instances may name the real one as their constructor.
  if (name === 'Date' && (prototype === Date.prototype || value.constructor?.name === name)) return name;
  return Object.hasOwn(prototype, 'constructor') && prototype.constructor.name === name ? name : undefined;
}

/** JSON would store what that method returns, in place of the value. */
function hasToJson(value: object): boolean {
  return typeof (value as { toJSON?: unknown }).toJSON === 'function';
}

function isBytes(value: object): boolean {
  if (!ArrayBuffer.isView(value)) return false;
  return (
    Buffer.isBuffer(value) ||
    Object.getPrototypeOf(value.constructor).name === (TYPED_ARRAY as () => void).name
  );
}
