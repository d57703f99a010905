import { inspect } from 'node:util';
import { ValueError } from '../errors.ts';
import { AS_BEFORE, isSameLegend, type Legend } from './legend.ts';
import type { LabelledType } from './types.ts';

/** Deeper than this, a value is taken to contain itself. */
const MAX_DEPTH = 256;
const PATH_STEPS_SHOWN = 12;

/** What a value needs beyond JSON. */
export interface Survey {
  /** Where it holds dates, big integers, `undefined` and registered types. */
  readonly legend: Legend | undefined;
  /** It holds something that a legend cannot tell. */
  readonly rich: boolean;
  /** Of the strings inside it, counted each time that they appear. */
  readonly characters: number;
}

const ownsField = Object.prototype.hasOwnProperty;
const TYPED_ARRAY: unknown = Object.getPrototypeOf(Uint8Array);

/** Walks a value, and refuses what would not come back as it went in. */
export function survey(value: unknown, types: readonly LabelledType[], key: string): Survey {
  const surveyor = new Surveyor(types, key);
  const legend = surveyor.visit(value);
  return { legend, rich: surveyor.rich, characters: surveyor.characters };
}

/** Each visit gives the legend of what it has visited. */
class Surveyor {
  rich = false;
  characters = 0;
  readonly #path: (string | number)[] = [];
  readonly #types: readonly LabelledType[];
  readonly #key: string;

  constructor(types: readonly LabelledType[], key: string) {
    this.#types = types;
    this.#key = key;
  }

  visit(value: unknown): Legend | undefined {
    if (typeof value === 'string' || typeof value === 'boolean' || value === null) return undefined;
    if (typeof value === 'object') return this.#visitObject(value);
    if (typeof value === 'bigint') return 'BigInt';
    if (value === undefined) return 'undefined';
    if (typeof value !== 'number') this.#refuse(`a ${typeof value}`);
    this.rich ||= !Number.isFinite(value) || Object.is(value, -0);
    return undefined;
  }

  #visitChild(step: string | number, child: unknown): Legend | undefined {
    if (typeof child === 'string') {
      this.characters += child.length;
      return undefined;
    }
    if (this.#path.push(step) > MAX_DEPTH) this.#refuse(`circular, or nested more than ${MAX_DEPTH} deep`);
    const legend = this.visit(child);
    this.#path.pop();
    return legend;
  }

  #visitObject(value: object): Legend | undefined {
    const found = this.#types.length > 0 ? this.#types.find(({ type }) => type.is(value)) : undefined;
    if (found) {
      // A stand-in is plain JSON.
      if (this.#visitChild('(encoded)', found.type.encode(value))) this.rich = true;
      return found.label;
    }
    const prototype: object | null = Object.getPrototypeOf(value);
    if (prototype === Object.prototype) return this.#visitFields(value);
    if (prototype === Array.prototype) return this.#visitItems(value as unknown[]);
    return this.#visitBuiltIn(value, prototype);
  }

  #visitFields(value: object): Legend | undefined {
    this.rich ||= hasToJson(value);
    let legend: Legend[] | undefined;
    for (const field in value) {
      // Of the ways to skip inherited fields, V8 makes only this one free.
      if (!ownsField.call(value, field)) continue;
      const inner = this.#visitChild(field, (value as Record<string, unknown>)[field]);
      if (!inner) continue;
      legend ??= [];
      legend.push(field, inner);
    }
    for (const symbol of Object.getOwnPropertySymbols(value)) {
      // How an object prints is no part of its data. Prisma sets that on rows with computed fields.
      if (symbol !== inspect.custom && Object.prototype.propertyIsEnumerable.call(value, symbol))
        this.#refuse(`an object with a symbol key, ${String(symbol)}`);
    }
    return legend;
  }

  #visitItems(items: readonly unknown[]): Legend | undefined {
    this.rich ||= hasToJson(items);
    if (Object.values(items).length > items.length) this.#refuse('an array with named fields');
    let legend: (Legend | number)[] | undefined;
    let before: Legend | undefined;
    for (let index = 0; index < items.length; index++) {
      const inner = this.#visitChild(index, items[index]);
      if (!inner) continue;
      this.rich ||= !(index in items);
      legend ??= [];
      legend.push(index, isSameLegend(inner, before) ? AS_BEFORE : inner);
      before = inner;
    }
    return legend;
  }

  /** Built-ins are known by name, since a test runner's sandbox has its own `Object` and `Date`. */
  #visitBuiltIn(value: object, prototype: object | null): Legend | undefined {
    const kind = prototype === null ? 'Object' : builtInName(value, prototype);
    if ((kind === 'Date' || kind === 'Map' || kind === 'Set') && Object.keys(value).length > 0) {
      this.#refuse(`a ${kind} with fields of its own`);
    }
    if (kind === 'Date' && !Number.isNaN((value as Date).getTime())) return 'Date';
    this.rich ||= prototype === null || (kind !== 'Object' && kind !== 'Array');
    if (kind === 'Object') return this.#visitFields(value);
    if (kind === 'Array') return this.#visitItems(value as unknown[]);
    if (kind === 'Set') this.#visitItems([...(value as Set<unknown>)]);
    else if (kind === 'Map') this.#visitEntries(value as Map<unknown, unknown>);
    else if (kind !== 'Date' && !isBytes(value)) {
      const advice = Array.isArray(value) ? ' Copy it with [...rows], or register it' : ' Register it';
      this.#refuse(`an instance of ${value.constructor?.name || 'a class'}`, `${advice} in types.`);
    }
    return undefined;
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
