import { inspect } from 'node:util';
import { ArgumentError, OptionError } from '../errors.ts';

/** The longest wait that a Node timer can make: about 24 days. */
export const MAX_WAIT_MS: number = 2 ** 31 - 1;
/** The longest lifetime of a record: ten years. */
export const MAX_TTL_MS: number = 3650 * 86_400_000;
/** The longest key, tag or lock name, in UTF-16 code units. */
export const MAX_KEY_LENGTH = 16_384;

/** Names a bad input in a message. Objects are not opened, since they may hold credentials. */
export function describe(value: unknown): string {
  return inspect(value, { depth: -1, maxStringLength: 60 });
}

/** Refuses anything but an object whose keys are all in `known`. */
export function checkOptionNames(options: unknown, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw new ArgumentError(`Options must be an object (${known.join(', ')}); got ${describe(options)}.`);
  }
  for (const name in options) {
    if (known.includes(name)) continue;
    const meant = known.find((candidate) => candidate.toLowerCase().startsWith(name.toLowerCase()));
    const hint = meant ? `Did you mean ${meant}?` : `The options are ${known.join(', ')}.`;
    throw new OptionError(name, `is unknown. ${hint}`);
  }
}

/** A whole number from `min` to `max`. An option whose name ends in `Ms` is in milliseconds. */
export function checkInteger(option: string, value: unknown, min: number, max: number = MAX_WAIT_MS): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) return value;
  const kind = option.endsWith('Ms') ? 'a whole number of milliseconds' : 'a whole number';
  if (value === undefined) throw new OptionError(option, `is required: ${kind} from ${min} to ${max}.`);
  const hint = typeof value === 'string' ? ' Pass a number, not a string.' : '';
  throw new OptionError(option, `must be ${kind} from ${min} to ${max}; got ${describe(value)}.${hint}`);
}

export function checkCallbackOption(option: string, value: unknown): void {
  if (value === undefined || typeof value === 'function') return;
  throw new OptionError(option, `must be a function; got ${describe(value)}.`);
}

export function checkSignal(value: unknown): void {
  if (value === undefined || value instanceof AbortSignal) return;
  throw new OptionError('signal', `must be an AbortSignal; got ${describe(value)}.`);
}

export function checkFunction(what: string, value: unknown): void {
  if (typeof value === 'function') return;
  throw new ArgumentError(`The ${what} must be a function; got ${describe(value)}.`);
}

export function checkBoolean(option: string, value: unknown): void {
  if (typeof value !== 'boolean')
    throw new OptionError(option, `must be true or false; got ${describe(value)}.`);
}

export function checkKey(key: unknown, what = 'key'): asserts key is string {
  if (typeof key !== 'string' || key === '') {
    throw new ArgumentError(`A ${what} must be a non-empty string; got ${describe(key)}.`);
  }
  if (key.length > MAX_KEY_LENGTH) {
    throw new ArgumentError(
      `A ${what} has at most ${MAX_KEY_LENGTH} characters; this one has ${key.length}.`,
    );
  }
}

/** One key or an array of them, as a new array without repeats. */
export function checkKeys(keys: unknown, what = 'key'): string[] {
  const list: unknown[] = Array.isArray(keys) ? [...new Set(keys)] : [keys];
  for (const key of list) checkKey(key, what);
  return list as string[];
}
