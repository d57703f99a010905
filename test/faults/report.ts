import { count, type Tally } from './judging/judge.ts';
import type { Setup } from './plan.ts';
import { nameOf, type Outcome, type Strike } from './run.ts';

const RECOVERY_TARGET_MS = 2000;

export type Results = Map<Setup, Outcome>;

const number = (value: number) => value.toLocaleString('en-US');
const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);
const list = (tally: Tally) =>
  Object.entries(tally)
    .sort()
    .map(([name, times]) => `${name} ${number(times)}`)
    .join(', ') || 'none';
const table = (head: string[], rows: string[][]) =>
  [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
const ofLeasekit = (results: Results) => [...results].filter(([{ subject }]) => subject === 'leasekit');

/** leasekit must break no promise, and a control must be caught serving old data. */
export function hasPassed({ subject }: Setup, { broken }: Outcome): boolean {
  if (subject === 'leasekit') return Object.keys(broken).length === 0;
  return !broken['the run ends'] && Boolean(broken['no stale read'] || broken['no stale set']);
}

export function progressLine(results: Results): string {
  const outcomes = ofLeasekit(results).map(([, outcome]) => outcome);
  const operations = number(sum(outcomes.map((outcome) => outcome.operations)));
  const faults = sum(outcomes.map(({ strikes }) => strikes.length));
  const broken = sum(outcomes.flatMap((outcome) => Object.values(outcome.broken)));
  return `${operations} operations, ${faults} faults, ${broken} broken promises`;
}

export function setupLines(setup: Setup, outcome: Outcome): string {
  const { operations, strikes, broken, examples } = outcome;
  const passed = hasPassed(setup, outcome);
  const slow = strikes.filter(({ serviceMs }) => serviceMs > RECOVERY_TARGET_MS);
  return [
    `${passed ? 'ok' : 'FAILED'} ${setup.name}: ${number(operations)} operations, ${strikes.length} faults, broken: ${list(broken)}`,
    ...slow.map((strike) => `  slow recovery from ${nameOf(strike)}: ${strike.serviceMs} ms`),
    ...(passed ? [] : examples.map(({ promise, detail }) => `  ${promise}: ${detail}`)),
  ].join('\n');
}

function recoveryCells(strikes: Strike[]): string[] {
  const times = strikes.map(({ serviceMs }) => serviceMs).sort((a, b) => a - b);
  const late = times.filter((ms) => ms > RECOVERY_TARGET_MS).length;
  const memoryMs = Math.max(0, ...strikes.map((strike) => strike.memoryMs));
  return [times.length, times[times.length >> 1] ?? 0, times.at(-1) ?? 0, late, memoryMs].map(number);
}

/** Markdown, as docs/chaos.md shows it. */
export function summary(results: Results): string {
  const own = ofLeasekit(results);
  const strikes = own.flatMap(([, outcome]) => outcome.strikes);
  const counts: Tally = {};
  for (const [, outcome] of own) for (const entry of Object.entries(outcome.counts)) count(counts, ...entry);
  const recovery = ['Faults', 'Median ms', 'Slowest ms', 'Over 2 s', 'Slowest with memory, ms'];
  const cells = ([{ name }, { operations, broken }]: [Setup, Outcome]) => [
    name,
    number(operations),
    list(broken),
  ];
  const faults = [...new Set(strikes.map(({ fault }) => fault))].sort();
  return [
    table(
      ['Set-up', 'Operations', 'Broken', ...recovery],
      own.map((result) => [...cells(result), ...recoveryCells(result[1].strikes)]),
    ),
    table(
      ['Fault', ...recovery],
      [
        ...faults.map((name) => [name, ...recoveryCells(strikes.filter(({ fault }) => fault === name))]),
        ['all', ...recoveryCells(strikes)],
      ],
    ),
    table(
      ['Control', 'Operations', 'Broken'],
      [...results].filter(([{ subject }]) => subject !== 'leasekit').map(cells),
    ),
    `Counts: ${list(counts)}`,
    progressLine(results),
  ].join('\n\n');
}
