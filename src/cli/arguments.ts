import { parseArgs } from 'node:util';
import { UsageError } from './failure.ts';

export type OptionTypes = Readonly<
  Record<string, { type: 'string' | 'boolean'; short?: string; multiple?: boolean }>
>;

export type Environment = Readonly<Record<string, string | undefined>>;

/** A subcommand's command line, checked against its options. */
export interface Arguments {
  /** The words before `--` that are not options. */
  readonly words: readonly string[];
  /** Everything after `--`. */
  readonly rest: readonly string[];
  /** Each option that was given, with its values. A flag has the one value `''`. */
  readonly options: ReadonlyMap<string, readonly string[]>;
  readonly environment: Environment;
}

export interface Subcommand {
  /** One line for the list of subcommands. */
  readonly summary: string;
  readonly help: string;
  readonly options: OptionTypes;
  /** Checks the arguments without any I/O, and returns the work. The work gives the exit code. */
  prepare(args: Arguments): () => Promise<number>;
}

/** A mistyped word, in a form that is safe to print: nothing unless it is plainly a word or an option. */
export function quoted(word: string): string {
  return /^-{0,2}[a-z][a-z-]{0,23}$/i.test(word) ? ` "${word}"` : '';
}

/** Not strict, since the errors of a strict `parseArgs` quote arguments, which may hold a password. */
export function readArguments(
  argv: readonly string[],
  types: OptionTypes,
  environment: Environment,
): Arguments {
  const known: OptionTypes = { ...types, help: { type: 'boolean', short: 'h' } };
  const { tokens } = parseArgs({ args: [...argv], options: known, strict: false, tokens: true });
  const words: string[] = [];
  const options = new Map<string, string[]>();
  for (const token of tokens) {
    if (token.kind === 'option-terminator') {
      return { words, rest: argv.slice(token.index + 1), options, environment };
    }
    if (token.kind === 'positional') {
      words.push(token.value);
      continue;
    }
    const { name, value, inlineValue } = token;
    const type = Object.hasOwn(known, name) ? known[name] : undefined;
    if (!type) throw new UsageError(`Unknown option${quoted(token.rawName)}.`);
    if (type.type === 'boolean' && value !== undefined) throw new UsageError(`--${name} takes no value.`);
    if (type.type === 'string' && (!value || (!inlineValue && value.startsWith('-')))) {
      throw new UsageError(`--${name} needs a value.`);
    }
    const values = options.get(name) ?? [];
    if (values.push(value ?? '') > 1 && !type.multiple) throw new UsageError(`--${name} is given twice.`);
    options.set(name, values);
  }
  return { words, rest: [], options, environment };
}

export function optionValue(args: Arguments, name: string): string | undefined {
  return args.options.get(name)?.[0];
}

/** Refuses an empty name, as from an unset shell variable, and a store's URL that has lost its `--url`. */
export function checkName(what: string, name: string): string {
  if (name === '') throw new UsageError(`A ${what} cannot be empty.`);
  if (/^\s*(rediss?|valkeys?|postgres(ql)?|memcached?):\/\//i.test(name)) {
    throw new UsageError(`A store's URL stands where a ${what} should. Put --url before it.`);
  }
  return name;
}

export function onlyName(what: string, words: readonly string[]): string {
  const [name, ...others] = words.map((word) => checkName(what, word));
  if (name !== undefined && others.length === 0) return name;
  throw new UsageError(`Give one ${what}; got ${words.length}.`);
}
