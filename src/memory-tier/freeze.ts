type Container = Record<string, unknown>;
/**
 * How to make one reader's copy of something that freezing cannot protect: a date's time, or a container and
 * then each field to replace with its recipe. It is flat, since a hit pays for every pointer that it follows.
 */
type Recipe = number | readonly [Container, ...(string | Recipe)[]];

/** It holds something that only decoding can copy. */
const OPAQUE: unique symbol = Symbol('opaque');

function isContainer(value: object): value is Container {
  const prototype = Object.getPrototypeOf(value);
  // Array.prototype is itself an array, in every realm. A subclass's prototype is not.
  if (Array.isArray(value)) return Array.isArray(prototype);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Freezes the plain objects and arrays in a decoded value, also those inside maps and sets. */
export function freezeDeeply<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  if (isContainer(value)) {
    if (Object.isFrozen(value)) return value;
    for (const child of Object.values(Object.freeze(value))) freezeDeeply(child);
  } else if (value instanceof Map || value instanceof Set) {
    for (const entry of value.entries()) entry.forEach(freezeDeeply);
  }
  return value;
}

/**
 * Prepares a decoded value for many readers. Gives `undefined` if they can all share it, now frozen; else a
 * function that makes each reader's value, which shares every part that is safe to share.
 */
export function copierFor(value: unknown, decodeAgain: () => unknown): (() => unknown) | undefined {
  const recipe = recipeFor(value);
  if (recipe === OPAQUE) return () => freezeDeeply(decodeAgain());
  return recipe === undefined ? undefined : () => follow(recipe);
}

function recipeFor(value: unknown): Recipe | undefined | typeof OPAQUE {
  if (typeof value !== 'object' || value === null) return undefined;
  if (value instanceof Date && value.constructor === Date) return value.getTime();
  if (!isContainer(value)) return OPAQUE;
  const recipe: [Container, ...(string | Recipe)[]] = [value];
  for (const field of Object.keys(value)) {
    const inner = recipeFor(value[field]);
    if (inner === OPAQUE) return OPAQUE;
    if (inner !== undefined) recipe.push(field, inner);
  }
  if (recipe.length === 1) return void Object.freeze(value);
  if (Object.getPrototypeOf(value) === null || Object.hasOwn(value, '__proto__')) return OPAQUE;
  return recipe;
}

function follow(recipe: Recipe): unknown {
  if (typeof recipe === 'number') return new Date(recipe);
  const model = recipe[0];
  // No reader sees the model itself. V8 freezes an assigned copy several times faster than a spread one.
  const copy = (Array.isArray(model) ? model.slice() : Object.assign({}, model)) as Container;
  for (let at = 1; at < recipe.length; at += 2) copy[recipe[at] as string] = follow(recipe[at + 1] as Recipe);
  return Object.freeze(copy);
}
