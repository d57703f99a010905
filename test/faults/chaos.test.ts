import { test } from 'vitest';
import { seed } from '../support/seed.ts';
import { parseOptions } from './options.ts';
import { planSetups } from './plan.ts';
import { nameOf, runSetup } from './run.ts';

const TIMEOUT_MS = 180_000;

/** At a gentle rate, which leaves a busy machine room to recover. */
function run(line: string, rate: number, round = 0) {
  const [setup] = planSetups(parseOptions(`${line} --seed ${(seed + round) % 2 ** 32}`.split(' ')).options);
  return runSetup({ ...setup, rate });
}

test('leasekit keeps its promises under each fault of one node', { timeout: TIMEOUT_MS }, async ({
  expect,
}) => {
  const line = '--stores redis --topologies single --clients ioredis --operations 0 --fault-count 11';
  const { examples, strikes, counts } = await run(line, 500);
  expect(examples).toEqual([]);
  expect(new Set(strikes.map(({ fault }) => fault)).size).toBe(11);
  for (const name of ['write', 'set', 'lock grant', 'source: memory', 'source: unavailable']) {
    expect(counts[name], name).toBeGreaterThan(0);
  }
});

test('and under two faults at a time', { timeout: TIMEOUT_MS }, async ({ expect }) => {
  const line = '--stores redis --topologies single --clients ioredis --operations 0 --fault-count 2';
  const { examples, strikes } = await run(`${line} --faults cut,full --overlap`, 500);
  expect(examples).toEqual([]);
  expect(strikes.map(nameOf).sort()).toEqual(['cut with full', 'full with cut']);
});

test.for(['cache-aside', 'bentocache'])(
  '%s is caught serving old data',
  { timeout: TIMEOUT_MS },
  async (control, { expect }) => {
    // Real processes meet a race by chance, and one short run can miss it.
    let broken = {};
    for (let round = 0; round < 12 && Object.keys(broken).length === 0; round++) {
      ({ broken } = await run(`--stores none --controls ${control} --operations 25000`, 5000, round));
    }
    expect(Object.keys(broken).join()).toMatch(/^(no stale (read|set),?)+$/);
  },
);
