import { describe, expect, test } from 'vitest';
import type { Rules } from '../history/events.ts';
import { Judge } from './judging/judge.ts';
import { Timeline } from './judging/timeline.ts';
import { parseOptions } from './options.ts';
import { planSetups } from './plan.ts';

const rules: Rules = { ttlMs: 1e4, leaseMs: 100, maxLoadMs: 1e4, waitMs: 1e4, settleMs: 1e4, slackMs: 0 };

function broken(events) {
  const judge = new Judge({ c: rules });
  for (const event of events.flat().sort((a, b) => a.at - b.at)) judge.push(event);
  return Object.keys(judge.verdict.broken);
}

const loss = (from, to) => [
  { type: 'edge', edge: 'loss', begins: true, at: from },
  { type: 'edge', edge: 'loss', begins: false, at: to },
];

describe('locks', () => {
  const hold = (id, fence, at) => ({
    type: 'hold',
    name: 'a',
    id,
    fence,
    at,
    askedAt: at - 1,
    until: at + 50,
  });

  test('a lock may pass on once it is freed, or its promised time is over', () => {
    const free = { type: 'free', name: 'a', id: 'x', at: 15 };
    expect(broken([hold('x', 1, 10), free, hold('y', 2, 20), hold('z', 3, 71)])).toEqual([]);
  });

  test('two holders are caught, even if the first was killed', () => {
    const exit = { type: 'exit', process: 'w1', at: 15 };
    expect(broken([hold('x', 1, 10), exit, hold('y', 2, 20)])).toEqual(['one holder']);
  });

  test('only a loss between two grants excuses two holders, and never a lower fence', () => {
    expect(broken([hold('x', 1, 10), loss(12, 13), hold('y', 2, 20)])).toEqual([]);
    expect(broken([loss(1, 2), hold('x', 1, 10), hold('y', 2, 20)])).toEqual(['one holder']);
    expect(broken([hold('x', 2, 10), loss(12, 13), hold('y', 1, 20)])).toEqual(['rising fence']);
  });
});

describe('an old value', () => {
  const inCache = (events) => events.map((event) => ({ cache: 'c', process: 'w', keys: ['k'], ...event }));
  const loaded = inCache([
    { type: 'load', at: 1, id: 'l', calledAt: 1 },
    { type: 'loaded', at: 2, id: 'l', values: [{ key: 'k', version: 0 }] },
  ]);
  const oldRead = inCache([
    { type: 'call', at: 500, id: 'r', op: 'read' },
    { type: 'return', at: 501, id: 'r', results: [{ key: 'k', version: 0, origin: 'l', source: 'hit' }] },
  ]);
  const killedWriter = (commitAt) =>
    inCache([
      { type: 'call', at: 10, id: 'w', op: 'write' },
      { type: 'commit', at: commitAt, key: 'k', version: 1, write: 'w' },
      { type: 'exit', at: commitAt + 1 },
    ]);

  test('is caught after the commit of a writer that was killed', () => {
    expect(broken([loaded, killedWriter(20), oldRead])).toEqual(['no stale read']);
    expect(broken([loaded, killedWriter(20), loss(30, 31), oldRead])).toEqual(['no stale read']);
  });

  test('is excused if that writer had stalled, or the store had lost its lease', () => {
    expect(broken([loaded, killedWriter(200), oldRead])).toEqual([]);
    expect(broken([loaded, loss(12, 13), killedWriter(20), oldRead])).toEqual([]);
  });

  test('is never excused after an invalidation', () => {
    const invalidation = inCache([
      { type: 'commit', at: 10, key: 'k', version: 1 },
      { type: 'call', at: 11, id: 'i', op: 'invalidate' },
      { type: 'return', at: 12, id: 'i' },
    ]);
    expect(broken([loaded, loss(5, 600), invalidation, oldRead])).toEqual(['no stale read']);
  });
});

test('the timeline holds events back until the slowest process has caught up', () => {
  const timeline = new Timeline();
  const add = (name, times, completeTo) =>
    timeline.add(
      name,
      times.map((at) => ({ type: 'calm', at })),
      completeTo,
    );
  const take = () => timeline.take(100).map(({ at }) => at);
  add('quick', [1, 5, 9], 10);
  add('paused', [2], 3);
  expect(take()).toEqual([1, 2]);
  add('paused', [4], Infinity);
  expect(take()).toEqual([4, 5, 9]);
});

describe('options', () => {
  const plan = (line: string) => planSetups(parseOptions(line.split(' ')).options);

  test('the whole matrix adds up to the size asked for', () => {
    const setups = plan('--controls none --operations 10,000,000');
    const total = (field) => setups.reduce((sum, setup) => sum + setup[field], 0);
    expect(setups).toHaveLength(25);
    expect(total('operations')).toBeGreaterThanOrEqual(10_000_000);
    expect(total('faultCount')).toBeGreaterThanOrEqual(500);
  });

  test('a set-up has the same seed when it is run alone', () => {
    const [alone] = plan('--stores valkey --topologies cluster --clients glide --seed 7');
    expect(plan('--seed 7').find(({ name }) => name === alone.name).seed).toBe(alone.seed);
  });

  test('a bad option is named', () => {
    expect(() => plan('--clients jedis')).toThrow('--clients has no "jedis"');
    expect(() => plan('--jobs 0')).toThrow('--jobs must be a whole number');
  });
});
