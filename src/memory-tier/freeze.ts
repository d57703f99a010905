import type { Container } from '../values/types.ts';

export function isContainer(value: object): value is Container {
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
