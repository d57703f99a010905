import { createWriteStream } from 'node:fs';

/** Resolves, with the first failure if there was one, once all that was written to the stream is out. */
const written: Partial<Record<'stdout' | 'stderr', Promise<NodeJS.ErrnoException | null | undefined>>> = {};

function write(name: keyof typeof written, text: string): void {
  // A file stream that has failed never calls back again.
  if (process[name].errored) return;
  const earlier = written[name];
  // A reader that leaves early, as `head` does, must not stop a release or a clean-up.
  if (!earlier) process[name].on('error', () => {});
  written[name] = new Promise((resolve) =>
    process[name].write(text, async (failure) => resolve((await earlier) ?? failure)),
  );
}

/** Rejects if output was lost, other than to a reader that left. */
export async function printed(): Promise<void> {
  const failure = await written.stdout;
  if (failure && failure.code !== 'EPIPE') throw failure;
}

export async function warned(): Promise<void> {
  await written.stderr;
}

/**
 * Node's own streams make a pipe non-blocking for all who share it, and then the writes of another job fail.
 * Any client may open them, so they are replaced. Writes to these never stop the event loop either.
 */
export function leavePipesAlone(): void {
  for (const [name, fd] of Object.entries({ stdout: 1, stderr: 2 })) {
    Object.defineProperty(process, name, { value: createWriteStream('', { fd, autoClose: false }) });
  }
}

/** Hides the password in anything that looks like a URL, well-formed or not. */
export function hidePasswords(text: string): string {
  return text.replace(/(:\/\/[^:/]*:).*@/s, '$1***@').replace(/(password=)(?!\*{3}")[^&]*/gi, '$1***');
}

/** A key or name for a message: on one line, with nothing that a terminal would obey. */
export function shown(name: string): string {
  return JSON.stringify(hidePasswords(name));
}

export function print(text = ''): void {
  write('stdout', `${text}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, undefined, 2));
}

/** Everything that leasekit says about itself goes to stderr, and passes through here. */
export function warn(message: string): void {
  write('stderr', `leasekit: ${hidePasswords(message)}\n`);
}

/** Colour needs a terminal, and gives way to NO_COLOR. */
export function hasColor(): boolean {
  return process.stdout.isTTY === true && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
}

/** Labels and their values in two columns. Rows without a value are left out. */
export function printFields(fields: Readonly<Record<string, string | undefined>>): void {
  const rows = Object.entries(fields).filter((row): row is [string, string] => row[1] !== undefined);
  const width = Math.max(...rows.map(([label]) => label.length)) + 2;
  for (const [label, value] of rows) {
    print(label.padEnd(width) + value.replaceAll('\n', `\n${' '.repeat(width)}`));
  }
}
