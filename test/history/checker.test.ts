import { describe, expect, test } from 'vitest';
import { checkHistory, HistoryChecker } from './checker.ts';

const base = { ttlMs: 1000, leaseMs: 100, maxLoadMs: 500, waitMs: 500, settleMs: 2000, slackMs: 0 };
const keys = ['k'];
let serial = 0;

function call(op, from, to, { process = 'a', ...rest } = {}, outcome = {}) {
  const id = rest.id ?? `call${++serial}`;
  return [
    { type: 'call', at: from, id, process, op, keys, ...rest },
    { type: 'return', at: to, id, ...outcome },
  ];
}
const load = (id, from, to, version, { process = 'a', ttlMs, ...rest } = {}) => [
  { type: 'load', at: from, id, process, keys, calledAt: from, ttlMs },
  { type: 'loaded', at: to, id, values: [{ key: 'k', version }], ...rest },
];
const read = (from, to, origin, version, source, { result, ...rest } = {}) =>
  call('read', from, to, rest, { results: [{ key: 'k', origin, version, source, ...result }] });
const commit = (at, version, rest = {}) => ({ type: 'commit', at, key: 'k', version, ...rest });
const judge = (rules, ...events) =>
  checkHistory(
    { ...base, ...rules },
    events.flat(2).sort((a, b) => a.at - b.at),
  ).map(({ promise }) => promise);

const old = load('L1', 0, 5, 1);
const changed = [commit(10, 2), call('invalidate', 11, 20)];

describe('freshness', () => {
  test('an old value is wrong only for a read that starts after the invalidation returned', () => {
    expect(judge({}, old, changed, read(19, 30, 'L1', 1, 'hit'))).toEqual([]);
    expect(judge({}, old, changed, read(21, 30, 'L1', 1, 'hit'))).toEqual(['no stale read']);
  });

  test('a slow load may answer its own caller, but not a later one or the cache', () => {
    const slow = [...load('L1', 1, 50, 1), ...read(0, 52, 'L1', 1, 'lost')];
    expect(judge({}, slow, changed)).toEqual([]);
    expect(judge({}, slow, changed, read(21, 52, 'L1', 1, 'shared'))).toEqual(['no stale read']);
    expect(judge({}, slow, changed, read(60, 61, 'L1', 1, 'hit'))).toEqual(['no stale set']);
  });

  test('an invalidation does not cover a commit made after it began', () => {
    expect(judge({}, old, call('invalidate', 9, 20), commit(10, 2), read(21, 22, 'L1', 1, 'hit'))).toEqual(
      [],
    );
  });

  test('a stale copy is for readers with staleMs, for that long, and not after a group invalidation', () => {
    const rules = { staleMs: 100 };
    const again = [commit(90, 3), call('invalidate', 91, 92)];
    const staleAt = (at, reader = rules) => read(at, at + 1, 'L1', 1, 'stale', reader);
    expect(judge(rules, old, changed, again, staleAt(119))).toEqual([]);
    expect(judge(rules, old, changed, again, staleAt(121))).toEqual(['stale bound']);
    expect(judge(rules, old, changed, staleAt(30, {}))).toEqual(['no stale read']);
    expect(judge(rules, old, changed, call('invalidate group', 21, 22), staleAt(30))).toEqual([
      'stale bound',
    ]);
    expect(judge(rules, old, changed, read(30, 31, 'L1', 1, 'hit', rules))).toEqual(['no stale read']);
  });

  test('a commit inside write counts at once, though the writer dies, unless its lease is in doubt', () => {
    const [begin] = call('write', 6, 0, { id: 'W', process: 'b' });
    const rest = [begin, { type: 'exit', at: 11, process: 'b' }, read(12, 13, 'L1', 1, 'hit')];
    expect(judge({}, old, commit(10, 2, { write: 'W' }), rest)).toEqual(['no stale read']);
    expect(judge({}, old, commit(10, 2, { write: 'W', leaseInDoubt: true }), rest)).toEqual([]);
  });

  test('a rejected invalidation binds its own process at once, and all once it is calm', () => {
    const rejected = [commit(10, 2), call('invalidate', 11, 20, {}, { error: 'STORE_TIMEOUT' })];
    const other = read(40, 41, 'L1', 1, 'hit', { process: 'b' });
    const calm = { type: 'calm', at: 30 };
    expect(judge({}, old, rejected, read(21, 22, 'L1', 1, 'hit'))).toEqual(['no stale read']);
    expect(judge({}, old, rejected, other)).toEqual([]);
    expect(judge({}, old, rejected, calm, other)).toEqual(['no stale read']);
    expect(judge({}, old, rejected, { type: 'exit', at: 25, process: 'a' }, calm, other)).toEqual([]);
  });

  test('a lagging load is excused only up to what the store lost', () => {
    const rules = { toldOfChanges: true };
    const lagging = [...load('L2', 30, 35, 1, { fromReplica: true }), ...read(60, 61, 'L2', 1, 'hit')];
    const loss = { type: 'loss', at: 25 };
    const again = [commit(40, 3), call('invalidate', 41, 42)];
    expect(judge(rules, changed, lagging)).toEqual(['no stale set']);
    expect(judge(rules, changed, loss, lagging)).toEqual([]);
    expect(judge(rules, changed, { ...loss, keys: ['other'] }, lagging)).toEqual(['no stale set']);
    expect(judge(rules, changed, loss, lagging, again)).toEqual(['no stale read']);
  });
});

describe('values', () => {
  test('each must be the one that a load of that key made', () => {
    expect(judge({}, old, read(6, 7, 'L9', 1, 'hit'))).toEqual(['same value']);
    expect(judge({}, old, read(6, 7, 'L1', 1, 'hit', { result: { digest: 'x' } }))).toEqual(['same value']);
    expect(judge({}, old, call('read', 6, 7, {}, { results: [] }))).toEqual(['same value']);
  });

  test('none is served, or promised, past its lifetime and grace', () => {
    const filled = [...old, ...read(0, 6, 'L1', 1, 'filled')];
    const rules = { graceMs: 100 };
    expect(judge(rules, filled, read(1005, 1007, 'L1', 1, 'hit'))).toEqual([]);
    expect(judge(rules, filled, read(1007, 1008, 'L1', 1, 'hit'))).toEqual(['lifetime']);
    expect(judge(rules, filled, read(1105, 1108, 'L1', 1, 'grace'))).toEqual([]);
    expect(judge(rules, filled, read(1107, 1108, 'L1', 1, 'grace'))).toEqual(['lifetime']);
    expect(judge({}, filled, read(500, 501, 'L1', 1, 'hit', { result: { ttlMs: 600 } }))).toEqual([
      'lifetime',
    ]);
    expect(judge({}, old, read(0, 6, 'L1', 1, 'lost', { result: { ttlMs: 1 } }))).toEqual(['lifetime']);
  });

  test('a cached version does not go down while the floor lasts and the store keeps it', () => {
    const down = [load('L2', 0, 5, 2), read(6, 7, 'L2', 2, 'hit'), old, read(50, 51, 'L1', 1, 'hit')];
    expect(judge({ versionFloorMs: 100 }, down)).toEqual(['version order']);
    expect(judge({ versionFloorMs: 40 }, down)).toEqual([]);
    expect(judge({ versionFloorMs: 100 }, down, { type: 'loss', at: 20 })).toEqual([]);
  });
});

describe('loads', () => {
  test('in a healthy run, a second load needs a cause', () => {
    const rules = { healthy: true };
    expect(judge(rules, old, load('L2', 2, 8, 1, { process: 'b' }))).toEqual(['one load']);
    expect(judge(rules, old, load('L2', 800, 801, 1))).toEqual(['one load']);
    expect(judge(rules, old, load('L2', 950, 951, 1))).toEqual([]);
    expect(judge(rules, old, changed, load('L2', 21, 22, 2))).toEqual([]);
    expect(judge(rules, old, changed, load('L2', 21, 22, 2), load('L3', 23, 24, 2))).toEqual(['one load']);
    expect(judge(rules, load('L1', 0, 5, 1, { values: [] }), load('L2', 6, 8, 1))).toEqual([]);
    expect(judge({}, old, load('L2', 2, 8, 1))).toEqual([]);
  });

  test('leases keep their distance', () => {
    const fills = [
      old,
      read(0, 6, 'L1', 1, 'filled'),
      load('L2', 50, 55, 2),
      read(49, 56, 'L2', 2, 'filled'),
    ];
    expect(judge({ minLoadIntervalMs: 50 }, fills)).toEqual([]);
    expect(judge({ minLoadIntervalMs: 51 }, fills)).toEqual(['load interval']);
  });

  test('the limit on loads is for each process', () => {
    const rules = { maxConcurrentLoads: 1 };
    expect(judge(rules, old, load('L2', 2, 8, 1, { process: 'b' }), load('L3', 6, 7, 1))).toEqual([]);
    expect(judge(rules, old, load('L2', 2, 8, 1))).toEqual(['load limit']);
  });
});

describe('calls', () => {
  test('each settles in time, pauses aside', () => {
    const slow = call('invalidate', 0, 2500);
    expect(judge({}, slow)).toEqual(['calls settle']);
    expect(judge({}, slow, { type: 'pause', at: 1, process: 'a', ms: 600 })).toEqual([]);
    expect(judge({}, slow[0])).toEqual(['calls settle']);
  });

  test('a read never rejects for the store, and nothing does in a healthy run', () => {
    const failed = (op) => call(op, 0, 1, {}, { error: 'STORE_TIMEOUT' });
    expect(judge({}, failed('read'))).toEqual(['errors']);
    expect(judge({}, failed('invalidate'))).toEqual([]);
    expect(judge({ healthy: true }, failed('invalidate'))).toEqual(['errors']);
  });
});

test('a long history is judged in bounded memory, and only in order', () => {
  const violations = [];
  const checker = new HistoryChecker({ ...base, healthy: true }, (...found) => violations.push(found));
  for (let round = 1; round <= 30_000; round++) {
    const at = round * 10;
    const id = `L${round}`;
    const change = [commit(at, round), ...call('invalidate', at + 1, at + 2)];
    const reload = [...load(id, at + 3, at + 4, round), ...read(at + 5, at + 6, id, round, 'hit')];
    for (const event of [...change, ...reload]) checker.push(event);
  }
  expect(violations).toEqual([]);
  expect(checker.retained).toBeLessThan(1000);
  expect(() => checker.push(commit(0, 1))).toThrow('Out of order');
});
