// JSON with a stand-in for each date, big integer, `undefined` and registered type, and a legend of them.
import type { Container } from './types.ts';

/**
 * The label of a stand-in or, for an object or array, each field that leads to one, followed by its legend.
 * `AS_BEFORE` repeats the legend of the field before, as the rows of a list mostly do.
 */
export type Legend = string | readonly (Legend | number)[];
export const AS_BEFORE = 0;

/** Turns something with a label into its stand-in, or back. */
export type Convert = (label: string, value: unknown) => unknown;

const LAST_DATE = 8.64e15;

export function isSameLegend(one: Legend | number, other: Legend | number | undefined): boolean {
  if (typeof one !== 'object' || typeof other !== 'object') return one === other;
  return one.length === other.length && one.every((part, at) => isSameLegend(part, other[at]));
}

/** Leaves `value` as it is: only the way to each stand-in is copied. */
export function withStandIns(value: unknown, legend: Legend, toStandIn: Convert): unknown {
  return convertPlaces(value, legend, toStandIn, shallowCopy);
}

export function writeWithLegend(value: unknown, legend: Legend, encodeType: Convert): string {
  const toStandIn: Convert = (label, original) => {
    if (label === 'Date') return (original as Date).getTime();
    if (label === 'BigInt') return String(original);
    return label === 'undefined' ? null : encodeType(label, original);
  };
  return JSON.stringify([withStandIns(value, legend, toStandIn), legend]);
}

/** Throws if the legend does not fit the JSON. */
export function readWithLegend(text: string, decodeType: Convert): unknown {
  const fromStandIn: Convert = (label, standIn) => {
    if (label === 'Date' && typeof standIn === 'number' && Math.abs(standIn) <= LAST_DATE)
      return new Date(standIn);
    if (label === 'BigInt' && typeof standIn === 'string') return BigInt(standIn);
    return label === 'undefined' && standIn === null ? undefined : decodeType(label, standIn);
  };
  const stored: [unknown, Legend] = JSON.parse(text);
  return convertPlaces(stored[0], stored[1], fromStandIn, inPlace);
}

/** `open` gives the container to change, for each on the way. */
function convertPlaces(
  value: unknown,
  legend: Legend,
  convert: Convert,
  open: (container: unknown) => unknown,
): unknown {
  if (typeof legend === 'string') return convert(legend, value);
  if (!Array.isArray(legend)) throw new Error('A legend is unreadable.');
  const holder = open(value) as Container;
  let inner: Legend | undefined;
  for (let at = 0; at < legend.length; at += 2) {
    const field = legend[at] as string | number;
    if (!Object.hasOwn(holder, field)) throw new Error('A field is missing.');
    if (legend[at + 1] !== AS_BEFORE) inner = legend[at + 1];
    holder[field] = convertPlaces(holder[field], inner as Legend, convert, open);
  }
  return holder;
}

function shallowCopy(container: unknown): unknown {
  return Array.isArray(container) ? [...container] : { ...(container as object) };
}

function inPlace(container: unknown): unknown {
  return container;
}
