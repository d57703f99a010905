type Container = Record<string, unknown>;
/** Makes one reader's copy of something that freezing cannot protect. */
type Copier = () => unknown;

/** It holds something that only decoding can copy. */
const OPAQUE: unique symbol = Symbol('opaque');

function isContainer(value: object): value is Container {
  const prototype = Object.getPrototypeOf(value);
  return Array.isArray(value) || prototype === null || Object.getPrototypeOf(prototype) === null;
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
export function copierFor(value: unknown, decodeAgain: () => unknown): Copier | undefined {
  const copier = plan(value);
  return copier === OPAQUE ? () => freezeDeeply(decodeAgain()) : copier;
}

function plan(value: unknown): Copier | undefined | typeof OPAQUE {
  if (typeof value !== 'object' || value === null) return undefined;
  if (value instanceof Date && value.constructor === Date) {
    const time = value.getTime();
    return () => new Date(time);
  }
  if (!isContainer(value)) return OPAQUE;
  const mutable: [field: string, copy: Copier][] = [];
  for (const field of Object.keys(value)) {
    const copier = plan(value[field]);
    if (copier === OPAQUE) return OPAQUE;
    if (copier) mutable.push([field, copier]);
  }
  if (mutable.length === 0) return void Object.freeze(value);
  if (Object.getPrototypeOf(value) === null || Object.hasOwn(value, '__proto__')) return OPAQUE;
  // No reader sees `value` itself. V8 freezes an assigned copy several times faster than a spread one.
  return () => {
    const copy = (Array.isArray(value) ? value.slice() : Object.assign({}, value)) as Container;
    for (const [field, copyField] of mutable) copy[field] = copyField();
    return Object.freeze(copy);
  };
}
