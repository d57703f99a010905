// JSON with dates as text, beside the paths of those dates.
import { AS_BEFORE, type Legend, withStandIns } from './legend.ts';
import type { Container } from './types.ts';

type Path = (string | number)[];

/** `undefined` if the legend tells of anything but dates. */
export function writeWithDates(value: unknown, legend: Legend): string | undefined {
  const paths: Path[] = [];
  if (!collectPaths(legend, [], paths)) return undefined;
  // Some applications replace Date's toJSON, to change how their responses show dates.
  return JSON.stringify([withStandIns(value, legend, (_, date) => (date as Date).toISOString()), paths]);
}

export function readWithDates(json: string): unknown {
  const stored: [value: unknown, dates: Path[]] = JSON.parse(json);
  for (const path of stored[1]) {
    let holder = stored as unknown as Container;
    let field: string | number = 0;
    for (const step of path) {
      holder = holder[field] as Container;
      if (!Object.hasOwn(holder, step)) throw new Error('A date is missing.');
      field = step;
    }
    const text = holder[field];
    const date = new Date(text as string);
    if (typeof text !== 'string' || Number.isNaN(date.getTime())) throw new Error('A date is unreadable.');
    holder[field] = date;
  }
  return stored[0];
}

function collectPaths(legend: Legend, path: Path, paths: Path[]): boolean {
  if (typeof legend === 'string') return legend === 'Date' && paths.push(path) > 0;
  let inner: Legend | undefined;
  for (let at = 0; at < legend.length; at += 2) {
    if (legend[at + 1] !== AS_BEFORE) inner = legend[at + 1] as Legend;
    if (!collectPaths(inner as Legend, [...path, legend[at] as string | number], paths)) return false;
  }
  return true;
}
