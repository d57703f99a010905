// Makes up rows, and tries `keys` and `tags` on them. No I/O.

import { digest } from '../common/digest.ts';
import type { Column, Relation } from './catalog.ts';
import type { Parsers } from './decoder.ts';
import type { Target } from './options.ts';
import { type Attempt, attempt } from './rows.ts';

const DATE = '2000-01-01 00:00:00+00';
const TEXT_BY_CATEGORY: Record<string, string> = { A: '{}', B: 't', D: DATE };
/** The type ids of `json` and `jsonb`, of their arrays, and of arrays of `timestamp`, `date` and `timestamptz`. */
const JSON_TYPES = [114, 3802];
const JSON_ARRAYS = [199, 3807];
const DATE_ARRAYS = [1115, 1182, 1185];
/** A mapper may follow a field, such as `parent`, until there is none. */
const JSON_DEPTH = 6;

/** A number is valid text for most types. Each column has its own, so the result shows which was read. */
function numberOf({ name }: Column): string {
  return String(Number.parseInt(digest(name).slice(0, 3), 16));
}

function dateOf(number: string): string {
  return new Date(Date.UTC(2000, 0, Number(number))).toISOString().slice(0, 10) + DATE.slice(10);
}

function parse(text: string, { baseType }: Column, parsers: Parsers): unknown {
  try {
    return parsers(baseType)(text);
  } catch {
    return text;
  }
}

/** A value that the column could really hold, so a mapper can be refused for what it makes of it. */
export function plainSample(column: Column, parsers: Parsers): unknown {
  return parse(TEXT_BY_CATEGORY[column.category] ?? numberOf(column), column, parsers);
}

/** A value with something inside it, so that a mapper shows what it does with elements and fields. */
export function filledSample(column: Column, parsers: Parsers): unknown {
  const { baseType, category } = column;
  const number = numberOf(column);
  if (JSON_TYPES.includes(baseType)) return anyJson(number, JSON_DEPTH);
  if (JSON_ARRAYS.includes(baseType)) return [anyJson(number, JSON_DEPTH)];
  if (category === 'D') return parse(dateOf(number), column, parsers);
  if (category !== 'A') return plainSample(column, parsers);
  return parse(`{"${DATE_ARRAYS.includes(baseType) ? dateOf(number) : number}"}`, column, parsers);
}

/** JSON of unknown shape: at once a list of one element, an object with every field, and its own path as text. */
function anyJson(path: string, depth: number): unknown {
  if (depth === 0) return path;
  return new Proxy([anyJson(`${path}.0`, depth - 1)], {
    get(list, name) {
      if (name === 'toString') return () => path;
      if (typeof name === 'symbol' || name in list || /^\d+$/.test(name)) return Reflect.get(list, name);
      return Reflect.get(String.prototype, name) ?? anyJson(`${path}.${name}`, depth - 1);
    },
  });
}

/** Calls a target's `keys` and `tags` on a made-up row that has only `columns`. */
export function rehearse(
  target: Target,
  relation: Relation,
  columns: readonly Column[],
  sampleOf: (column: Column) => unknown,
): (Attempt & { readonly kind: 'keys' | 'tags' })[] {
  const row = Object.fromEntries(columns.map((column) => [column.name, sampleOf(column)]));
  const all = relation.columns.filter((column) => !column.omitted).map((column) => column.name);
  return (['keys', 'tags'] as const).flatMap((kind) => {
    const mapper = target[kind];
    return mapper ? [{ kind, ...attempt(mapper, row, all) }] : [];
  });
}
