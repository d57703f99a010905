import { createRequire } from 'node:module';
import { type Environment, quoted, readArguments, type Subcommand } from './arguments.ts';
import { demo } from './demo.ts';
import { EXIT, UsageError } from './failure.ts';
import { holder } from './holder.ts';
import { inspect } from './inspect.ts';
import { invalidate } from './invalidate.ts';
import { print } from './output.ts';
import { run } from './run.ts';

const SUBCOMMANDS = new Map<string, Subcommand>(Object.entries({ demo, run, holder, inspect, invalidate }));

const HELP = `Usage: leasekit COMMAND [OPTIONS]

A cache that cannot be left holding old data, and locks that a paused process
cannot abuse.

Commands:
${[...SUBCOMMANDS].map(([name, { summary }]) => `  ${name.padEnd(12)}${summary}`).join('\n')}

Options:
  -h, --help  Show this, or after a command, that command's help
  --version   Show leasekit's version

New here? Try: leasekit demo`;

function printing(text: string): () => Promise<number> {
  return async () => {
    print(text);
    return EXIT.ok;
  };
}

/** Turns a command line into its work, without touching a store. Throws a `UsageError` if it is wrong. */
export function prepare(argv: readonly string[], environment: Environment): () => Promise<number> {
  const [name = 'help', ...rest] = argv;
  if (['help', '--help', '-h'].includes(name)) return printing(SUBCOMMANDS.get(rest[0] ?? '')?.help ?? HELP);
  if (name === '--version') return printing(createRequire(import.meta.url)('../../package.json').version);

  const subcommand = SUBCOMMANDS.get(name);
  if (!subcommand) {
    const problem = name.startsWith('-') ? 'Options go after the command' : `Unknown command${quoted(name)}`;
    throw new UsageError(`${problem}. The commands are ${[...SUBCOMMANDS.keys()].join(', ')}.`);
  }
  try {
    const args = readArguments(rest, subcommand.options, environment);
    return args.options.has('help') ? printing(subcommand.help) : subcommand.prepare(args);
  } catch (error) {
    if (error instanceof UsageError) error.message += `\nSee: leasekit ${name} --help`;
    throw error;
  }
}
