import { describe } from '../common/checks.ts';
import { OptionError } from '../errors.ts';

/** How one of your own classes is stored. */
// biome-ignore lint/suspicious/noExplicitAny: each entry of `types` has its own pair, which a record cannot infer
export interface ValueType<Instance = any, Encoded = any> {
  /** Asked of every object in a value. */
  is(value: unknown): boolean;
  /** Returns anything that can be stored. */
  encode(value: Instance): Encoded;
  decode(encoded: Encoded): Instance;
}

/** Classes by the name under which they are stored. */
export type ValueTypes = Readonly<Record<string, ValueType>>;

/** A plain object or an array. */
export type Container = Record<string | number, unknown>;

/** A class, and the label that its instances are stored under. */
export interface LabelledType {
  readonly label: string;
  readonly type: ValueType;
}

/** What an instance of a registered class was decoded from. */
export interface Origin {
  readonly type: ValueType;
  readonly encoded: unknown;
}

export type Origins = Map<unknown, Origin>;

export function checkTypes(types: unknown): ValueTypes {
  const wanted = 'must be { is, encode, decode }, three functions';
  if (typeof types !== 'object' || types === null || Array.isArray(types)) {
    throw new OptionError('types', `must be an object whose fields each ${wanted}; got ${describe(types)}.`);
  }
  for (const [name, type] of Object.entries(types)) {
    if (['is', 'encode', 'decode'].some((method) => typeof type?.[method] !== 'function')) {
      throw new OptionError('types', `has a bad entry: ${name} ${wanted}.`);
    }
  }
  return types as ValueTypes;
}
