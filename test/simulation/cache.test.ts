import { describe, test } from 'vitest';
import { composedRun } from './cache/composed.ts';
import { randomRun } from './cache/random-run.ts';
import { explore, exploreTimeoutMs } from './harness/index.ts';

describe('the cache keeps its promises', { timeout: exploreTimeoutMs }, () => {
  test('with a healthy store', () => explore(40, randomRun({ healthy: true })));
  test('under faults', () => explore(100, randomRun()));
  test('with the memory tier', () => explore(50, randomRun({ options: { memory: true } })));
  test('on shards', () => explore(30, randomRun({ variant: { shards: 3 } })));
  test('with little room for writes', () =>
    explore(15, randomRun({ store: 'client clock', variant: { maxWritesInFlight: 2 } })));
  test('without a bus', () => explore(15, randomRun({ store: 'no bus' })));
  test("on clients' clocks", () => explore(15, randomRun({ store: 'client clock' })));
  test("on clients' clocks that disagree", () => explore(15, randomRun({ store: 'skewed client clock' })));
  test.each(['tag', 'inside out', 'write', 'clear', 'list', 'list of tags'])(
    'for a value built from another key, changed by: %s',
    (how) => explore(4, composedRun(how, { memory: true, staleMs: 50 })),
  );
});
