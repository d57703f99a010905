import { parseArgs } from 'node:util';
import { CHOICES, type Options } from './plan.ts';

const NUMBERS = {
  operations: { fallback: 10_000_000, least: 0, means: 'operations over all set-ups, at least' },
  'fault-count': { fallback: 500, least: 0, means: 'faults over all set-ups, at least' },
  'max-seconds': { fallback: 300, least: 1, means: 'the longest that one set-up is given new faults' },
  jobs: { fallback: 2, least: 1, means: 'set-ups at a time' },
  seed: { fallback: 1989, least: 0, means: 'chooses the faults and the calls' },
};

export const USAGE = [
  'npm run chaos -- [options]\n',
  ...Object.entries(CHOICES).map(([name, all]) => `  --${name} ${all.join(',')} (default: all; or none)`),
  ...Object.entries(NUMBERS).map(([name, { fallback, means }]) => `  --${name} N: ${means} (${fallback})`),
  "  --client-defaults: leave the clients' reconnect settings alone",
  '  --overlap: strike with two faults at a time',
].join('\n');

function chosen(name: string, text: string | undefined) {
  const all: readonly string[] = CHOICES[name];
  if (text === undefined) return all;
  const names = text === 'none' ? [] : [...new Set(text.split(',').map((part) => part.trim()))];
  const unknown = names.find((each) => !all.includes(each));
  if (unknown !== undefined) throw new Error(`--${name} has no "${unknown}". Choose from: ${all.join(', ')}`);
  return names;
}

function whole(name: keyof typeof NUMBERS, text: string | undefined): number {
  const { fallback, least } = NUMBERS[name];
  if (text === undefined) return fallback;
  const digits = text.replace(/[_,]/g, '');
  if (/^\d{1,15}$/.test(digits) && Number(digits) >= least) return Number(digits);
  throw new Error(`--${name} must be a whole number, ${least} or more; got "${text}"`);
}

/** Throws an error that names a bad option. */
export function parseOptions(args: string[]): { options: Options; jobs: number; help: boolean } {
  const texts = Object.keys({ ...CHOICES, ...NUMBERS }).map((name) => [name, { type: 'string' }]);
  const flags = {
    'client-defaults': { type: 'boolean' },
    overlap: { type: 'boolean' },
    help: { type: 'boolean' },
  };
  const { values } = parseArgs({ args, options: { ...Object.fromEntries(texts), ...flags } });
  const lists = Object.fromEntries(Object.keys(CHOICES).map((name) => [name, chosen(name, values[name])]));
  const number = (name: keyof typeof NUMBERS) => whole(name, values[name]);
  const options = {
    ...lists,
    operations: number('operations'),
    faultCount: number('fault-count'),
    maxSeconds: number('max-seconds'),
    seed: number('seed'),
    clientDefaults: Boolean(values['client-defaults']),
    overlap: Boolean(values.overlap),
  };
  return { options: options as Options, jobs: number('jobs'), help: Boolean(values.help) };
}
