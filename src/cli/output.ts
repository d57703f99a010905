/** Hides the password in anything that looks like a URL, well-formed or not. */
export function hidePasswords(text: string): string {
  return text.replace(/(:\/\/[^:/]*:).*@/s, '$1***@').replace(/(password=)[^&]*/gi, '$1***');
}

/** A key or name for a message: on one line, with nothing that a terminal would obey. */
export function shown(name: string): string {
  return JSON.stringify(hidePasswords(name));
}

export function print(text = ''): void {
  process.stdout.write(`${text}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, undefined, 2));
}

/** Everything that leasekit says about itself goes to stderr, and passes through here. */
export function warn(message: string): void {
  process.stderr.write(`leasekit: ${hidePasswords(message)}\n`);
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
