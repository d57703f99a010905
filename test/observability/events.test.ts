import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Locks, memoryStore } from '../../src/index.ts';
import { cacheOn, held, never, switchable, warm } from '../cache/helpers.ts';
import { fakeTimers } from '../support/fake-timers.ts';
import { gate } from '../support/gate.ts';

function listen(name: string, listener?) {
  const events = [];
  const onEvent = listener ?? ((event) => events.push(event));
  subscribe(`leasekit:${name}`, onEvent);
  onTestFinished(() => void unsubscribe(`leasekit:${name}`, onEvent));
  return events;
}

const summary = (events) => events.map((event) => `${event.reveal().names} ${event.source ?? event.outcome}`);
const echo = (keys) => new Map(keys.map((key) => [key, key]));

describe('reads', () => {
  test('give the same answers, and one event each with source and duration', async () => {
    fakeTimers();
    const cache = cacheOn(memoryStore(), { jitterMs: 0 });
    const [reads, loads] = [listen('read'), listen('load')];
    const slow = () => vi.advanceTimersByTimeAsync(30).then(() => ({ value: 1 }));
    expect(await Promise.all([cache.get('k', slow), cache.get('k', never)])).toEqual([
      { value: 1 },
      { value: 1 },
    ]);
    expect(await cache.read('k', never)).toEqual({ value: { value: 1 }, source: 'hit', ttlMs: 60_000 });
    expect(reads).toMatchObject([
      { operation: 'get', prefix: 'p', source: 'filled', outcome: 'ok', durationMs: 30 },
      { operation: 'get', source: 'shared' },
      { operation: 'read', source: 'hit', durationMs: 0 },
    ]);
    expect(loads).toMatchObject([{ operation: 'load', prefix: 'p', count: 1, durationMs: 30 }]);
  });

  test('of getMany count once for each key, as in stats()', async () => {
    const cache = cacheOn(memoryStore(), { memory: true });
    await warm(cache, 'a', 'a');
    await cache.get('b', () => 'b');
    const before = cache.stats().sources;
    const [reads, loads] = [listen('read'), listen('load')];
    expect(await cache.getMany([], never)).toEqual([]);
    expect(await cache.getMany([...'abcdc'], echo)).toEqual([...'abcdc']);
    expect(await cache.get('a', never)).toBe('a');
    expect(summary(reads)).toEqual(['a memory', 'b hit', 'c filled', 'd filled', 'c shared', 'a memory']);
    expect(summary(loads)).toEqual(['c,d ok']);
    for (const [source, count] of Object.entries(cache.stats().sources)) {
      expect(reads.filter((read) => read.source === source)).toHaveLength(count - before[source]);
    }
  });

  test('that fail count too, and reject as they would have', async () => {
    const cache = cacheOn(memoryStore());
    const reads = listen('read');
    const error = new RangeError('no');
    const fail = () => {
      throw error;
    };
    await expect(cache.get('a', fail)).rejects.toBe(error);
    await expect(cache.getMany(['b', 'c'], fail)).rejects.toBe(error);
    await expect(cache.get(7 as never, never, null)).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    await expect(cache.getMany(null, never)).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    expect(summary(reads)).toEqual(['a failed', 'b failed', 'c failed', ' failed']);
    expect(reads.map((read) => read.errorType)).toEqual([...Array(3).fill('RangeError'), 'INVALID_ARGUMENT']);
    expect(reads[1].reveal().error).toBe(error);
  });

  test('that are aborted count once, though their load ends later', async () => {
    const cache = cacheOn(memoryStore());
    const reads = listen('read');
    const [loader, abort] = [held(1), new AbortController()];
    const both = [cache.get('k', loader.load, { signal: abort.signal }), cache.get('k', never)];
    await loader.reached;
    await new Promise(setImmediate);
    abort.abort('enough');
    await expect(both[0]).rejects.toBe('enough');
    await expect(cache.get('early', never, { signal: abort.signal })).rejects.toBe('enough');
    loader.open();
    await both[1];
    expect(summary(reads)).toEqual(['k aborted', 'early aborted', 'k shared']);
  });

  test.each([
    ['its reason', (signal) => signal.reason, 'aborted'],
    ['an AbortError', () => new DOMException('stopped', 'AbortError'), 'aborted'],
    ['an error of its own', () => new RangeError('bad row'), 'failed'],
  ])('that are aborted leave their load to end with %s', async (_, errorFor, outcome) => {
    const cache = cacheOn(memoryStore());
    const ended = new Promise((resolve) => listen('load', resolve));
    const abort = new AbortController();
    const load = async ({ signal }) => {
      await new Promise(setImmediate);
      abort.abort('enough');
      throw errorFor(signal);
    };
    await expect(cache.get('k', load, { signal: abort.signal })).rejects.toBe('enough');
    expect(await ended).toMatchObject({ outcome });
  });

  test('do not include a background refresh', async () => {
    fakeTimers();
    const cache = cacheOn(memoryStore(), { graceMs: 60_000 });
    await cache.get('k', () => 'old');
    await vi.advanceTimersByTimeAsync(60_000);
    const [reads, loads, errors] = [listen('read'), listen('load'), listen('error')];
    await cache.get('k', () => Promise.reject(new Error('no')));
    await expect.poll(() => errors).toMatchObject([{ prefix: 'p', errorType: 'REFRESH_FAILED' }]);
    expect([summary(reads), summary(loads)]).toEqual([['k grace'], ['k failed']]);
  });
});

test('changes, refused fills and absorbed failures are told', async () => {
  const { store, state } = switchable(memoryStore());
  const cache = cacheOn(store, { versionOf: (version) => version });
  const [changes, refused, errors] = [listen('change'), listen('refused-fill'), listen('error')];
  await cache.set('s', 2);
  await cache.set('s', 1);
  await cache.get('k', () => cache.invalidate(['k', 'l']).then(() => 1));
  await cache.invalidateTags('t');
  expect(await cache.write('w', () => false)).toBe(false);
  await cache.clear();
  state.down = true;
  await cache.get('x', () => 1);
  await expect(cache.invalidate('y')).rejects.toThrow();
  expect(changes.map((change) => `${change.operation} ${summary([change])}`)).toEqual([
    'set s ok',
    'set s refused',
    'invalidate k,l ok',
    'invalidateTags t ok',
    'write w ok',
    'clear  ok',
    'invalidate y failed',
  ]);
  expect(summary(refused)).toEqual(['k lost']);
  expect(errors).toMatchObject([{ prefix: 'p', errorType: 'STORE_UNAVAILABLE' }]);
});

test('no event shows a key, tag, name or value until it is revealed', async () => {
  const channels = [
    'start',
    'read',
    'load',
    'change',
    'refused-fill',
    'error',
    'lock:acquire',
    'lock:release',
  ];
  const heard = channels.map((name) => listen(name));
  const { store, state } = switchable(memoryStore());
  const cache = cacheOn(store);
  await cache.get('secret', () => cache.invalidateTags('secret').then(() => 'secret'), { tags: 'secret' });
  await expect(cache.get('secret', () => cache.get('secret', never))).rejects.toThrow('secret');
  await expect(cache.get('secret', () => Promise.reject('secret'))).rejects.toBe('secret');
  await new Locks({ store, prefix: 'p' }).withLock('secret', () => 'secret');
  state.down = true;
  await cache.get('secret', () => 'secret');
  for (const events of heard) expect(events).not.toEqual([]);
  expect(inspect(heard, { depth: null, showHidden: true })).not.toContain('secret');
});

test('an operation runs once, whether a follower proceeds twice or never', async () => {
  listen('change');
  listen('start', (event) => {
    event.follow({ within: (proceed) => [proceed(), proceed()] });
    event.follow({ within() {} });
  });
  let runs = 0;
  expect(await cacheOn(memoryStore()).write('k', () => ++runs)).toBe(1);
  expect(runs).toBe(1);
});

describe('locks', () => {
  function setUp() {
    fakeTimers();
    const { store, state } = switchable(memoryStore());
    const [a, b] = [1, 2].map(() => new Locks({ store, prefix: 'jobs', leaseMs: 1000, onError() {} }));
    onTestFinished(() => Promise.all([a.close(), b.close()]).then(() => {}));
    const [acquired, released, lost] = ['acquire', 'release', 'loss'].map((name) => listen(`lock:${name}`));
    return { a, b, state, acquired, released, lost };
  }

  test('tell of waits, refusals and releases', async () => {
    const { a, b, acquired, released, lost } = setUp();
    const first = await a.acquire('n');
    expect(await b.tryAcquire('n')).toBeUndefined();
    await expect(b.acquire('n', { waitMs: 0 })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    const waiting = b.withLock('n', () => {});
    await vi.advanceTimersByTimeAsync(2000);
    await Promise.all([first.release(), first.release(), vi.advanceTimersByTimeAsync(200), waiting]);
    expect(summary(acquired)).toEqual(['n ok', 'n refused', 'n refused', 'n ok']);
    expect(acquired[3].durationMs).toBeGreaterThanOrEqual(2000);
    expect(released).toMatchObject([{ prefix: 'jobs', fence: first.fence, heldMs: 2000 }, {}]);
    expect(lost).toEqual([]);
  });

  test('tell of a loss once', async () => {
    const { a, state, lost } = setUp();
    const lease = await a.acquire('n');
    state.down = true;
    await vi.advanceTimersByTimeAsync(2000);
    await lease.release();
    expect(lost).toMatchObject([{ prefix: 'jobs', fence: lease.fence }]);
    expect(lost[0].reveal()).toEqual({ names: ['n'], error: lease.signal.reason });
  });

  test('do not call resigning or closing a loss', async () => {
    const { a, released, lost } = setUp();
    const [stop, leading] = [new AbortController(), gate()];
    const work = ({ signal }) => {
      signal.addEventListener('abort', leading.open);
      return leading.wait();
    };
    const campaign = a.lead('leader', work, { signal: stop.signal });
    await leading.reached;
    stop.abort();
    await campaign;
    await a.acquire('n');
    await a.close();
    expect([released.length, lost.length]).toEqual([2, 0]);
  });
});
