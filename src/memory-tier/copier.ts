import type { Container, Origin, Origins } from '../values/types.ts';
import { freezeDeeply, isContainer } from './freeze.ts';

/**
 * How to make one reader's copy of something that freezing cannot protect: a date's time, a function, or a
 * container and then each field to replace with its recipe. It is flat, since a hit pays for every pointer
 * that it follows.
 */
type Recipe = number | (() => unknown) | readonly [Container, ...(string | Recipe)[]];

/** It holds something that only decoding can copy. */
const OPAQUE: unique symbol = Symbol('opaque');
/** `undefined` if it needs no copy. */
type Finding = Recipe | undefined | typeof OPAQUE;
/** `Map` or `Set`. */
type Collection = new (items: unknown[]) => unknown;

/**
 * Prepares a decoded value for many readers. Gives `undefined` if they can all share it, now frozen; else a
 * function that makes each reader's value, which shares every part that is safe to share.
 */
export function copierFor(
  value: unknown,
  origins: Origins,
  decodeAgain: () => unknown,
): (() => unknown) | undefined {
  const recipe = new RecipeWriter(origins).recipeFor(value);
  if (recipe === OPAQUE) return frozen(decodeAgain);
  return recipe === undefined ? undefined : follower(recipe);
}

class RecipeWriter {
  readonly #origins: Origins;
  readonly #copied = new Set<object>();

  constructor(origins: Origins) {
    this.#origins = origins;
  }

  recipeFor(value: unknown): Finding {
    if (typeof value !== 'object' || value === null) return undefined;
    // Two copies of one object would no longer find each other in a Set or with `indexOf`.
    if (this.#copied.has(value)) return OPAQUE;
    const recipe = isContainer(value) ? this.#forContainer(value) : this.#forInstance(value);
    if (recipe !== undefined) this.#copied.add(value);
    return recipe;
  }

  #forContainer(value: Container): Finding {
    const recipe: [Container, ...(string | Recipe)[]] = [value];
    for (const field of Object.keys(value)) {
      const inner = this.recipeFor(value[field]);
      if (inner === OPAQUE) return OPAQUE;
      if (inner !== undefined) recipe.push(field, inner);
    }
    if (recipe.length === 1) return void Object.freeze(value);
    if (Object.getPrototypeOf(value) === null || Object.hasOwn(value, '__proto__')) return OPAQUE;
    return this.#fromOrigin(value) ?? recipe;
  }

  #forInstance(value: object): Finding {
    const decoded = this.#fromOrigin(value);
    if (decoded) return decoded;
    const kind = value.constructor;
    if (kind === Date) return (value as Date).getTime();
    if (ArrayBuffer.isView(value) && kind !== DataView) return slicer(value);
    if (kind !== Map && kind !== Set) return OPAQUE;
    const items = [...(value as Iterable<unknown>)];
    const recipe = this.recipeFor(items);
    return recipe === OPAQUE ? OPAQUE : filler(kind as Collection, items, recipe);
  }

  /** `undefined` unless a registered type made it. */
  #fromOrigin(value: object): Finding {
    const origin = this.#origins.get(value);
    if (!origin) return undefined;
    // An instance may keep, or change, an object that it was decoded from.
    return Object(origin.encoded) === origin.encoded ? OPAQUE : decoder(origin);
  }
}

function follow(recipe: Recipe): unknown {
  if (typeof recipe === 'number') return new Date(recipe);
  if (typeof recipe === 'function') return recipe();
  const model = recipe[0];
  // No reader sees the model itself. V8 freezes an assigned copy several times faster than a spread one.
  const copy = (Array.isArray(model) ? model.slice() : Object.assign({}, model)) as Container;
  for (let at = 1; at < recipe.length; at += 2) copy[recipe[at] as string] = follow(recipe[at + 1] as Recipe);
  return Object.freeze(copy);
}

// Closures made in one function keep each other's variables alive, so each has a function of its own.
function follower(recipe: Recipe): () => unknown {
  return () => follow(recipe);
}

function frozen(make: () => unknown): () => unknown {
  return () => freezeDeeply(make());
}

function decoder({ type, encoded }: Origin): Recipe {
  return () => freezeDeeply(type.decode(encoded));
}

function filler(Kind: Collection, items: unknown[], recipe: Recipe | undefined): Recipe {
  return () => new Kind(recipe === undefined ? items : (follow(recipe) as unknown[]));
}

/** A Buffer's own `slice` would share its memory. */
function slicer(bytes: ArrayBufferView): Recipe {
  return () => Uint8Array.prototype.slice.call(bytes);
}
