import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { Locks, memoryStore } from '../../src/index.ts';
import { gate } from '../support/gate.ts';
import { newLocks } from './support.ts';

test('instances without a store exclude each other, unless their prefixes differ', async () => {
  await newLocks({}).acquire('x');
  expect(await newLocks({}).tryAcquire('x')).toBeUndefined();
  expect(await newLocks({ prefix: 'other' }).tryAcquire('x')).toBeDefined();
});

test('100,000 names leave nothing in the store, and fences rise though the clock steps back', async () => {
  const store = memoryStore({ maxEntries: 1000 });
  const locks = newLocks({ store });
  const fenceOf = async (name: string) => {
    await using lease = await locks.acquire(name);
    return lease.fence;
  };
  const first = await fenceOf('0');
  for (let from = 0; from < 100_000; from += 500) {
    await Promise.all(Array.from({ length: 500 }, (_, i) => fenceOf(`${from + i}`)));
  }
  expect(store.size).toBe(0);
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() - 3_600_000);
  expect(await fenceOf('0').finally(() => clock.mockRestore())).toBeGreaterThan(first);
});

describe('asking for a lock inside its own work', () => {
  const cycle = { name: 'CycleError', code: 'CYCLE', key: 'x' };
  const calls = {
    withLock: (locks, work) => locks.withLock('x', work),
    once: (locks, work) => locks.once('x', work, { keepMs: 1 }),
    lead: (locks, work) => locks.lead('x', work),
  };

  test.each(Object.keys(calls))('is an error inside %s, through other locks and instances', async (outer) => {
    const store = memoryStore();
    const [locks, other] = [newLocks({ store }), newLocks({ store })];
    for (const inner of [...Object.values(calls), (each) => each.acquire('x')]) {
      const nested = () => locks.withLock('y', () => sleep(1).then(() => inner(other, vi.fn())));
      await expect(calls[outer](locks, nested)).rejects.toMatchObject(cycle);
    }
  });

  test('is no error for a try, another prefix or store, or after a release', async () => {
    const locks = newLocks({});
    await locks.withLock('x', async (lease) => {
      expect(await locks.tryAcquire('x')).toBeUndefined();
      await newLocks({ prefix: 'other' }).withLock('x', vi.fn());
      await newLocks({ store: memoryStore() }).withLock('x', vi.fn());
      await lease.release();
      await locks.withLock('x', vi.fn());
    });
  });

  test('is no error for work that outlives the lock, while somebody else holds it', async () => {
    const [locks, later] = [newLocks({}), gate()];
    let straggler: Promise<string>;
    await locks.withLock('x', () => {
      straggler = later.wait().then(() => locks.withLock('x', () => 'ran'));
    });
    await locks.withLock('x', () => sleep(10, later.open()));
    expect(await straggler).toBe('ran');
  });

  test('after a bare acquire, the time-out names the cause', async () => {
    const locks = newLocks({});
    await locks.acquire('x');
    await expect(locks.acquire('x', { waitMs: 10 })).rejects.toThrow('This same Locks instance holds it');
  });
});

describe('bad input', () => {
  test.each([
    [{ lease: 5 }, /lease is unknown. Did you mean leaseMs/],
    [{ leaseMs: '10' }, /leaseMs .* not a string/],
    ...[0, 19, 123.45, Number.NaN, Infinity].map((leaseMs) => [{ leaseMs }, /leaseMs must be .* from 20/]),
    [{ waitMs: -1 }, /waitMs must/],
    [{ pollMs: 0 }, /pollMs must/],
    ...['', 'a\nb', '\ud800', 7].map((owner) => [{ owner }, /owner must/]),
    [{ connection: undefined }, /connection is undefined/],
    [null, /must be an object/],
  ])('new Locks(%j)', (options, message) => {
    expect(() => new Locks(options)).toThrow(message);
  });

  const work = () => {};
  test.each([
    [/lock name must be a non-empty string/, (locks) => locks.acquire('')],
    [/lock name must be/, (locks) => locks.holder(7)],
    [/at most 16384/, (locks) => locks.tryAcquire('x'.repeat(16_385))],
    [/must be an object/, (locks) => locks.acquire('x', 5000)],
    [/waitMs is unknown/, (locks) => locks.tryAcquire('x', { waitMs: 1 })],
    [/signal must be an AbortSignal/, (locks) => locks.lead('x', work, { signal: new AbortController() })],
    [/work must be a function/, (locks) => locks.withLock('x', Promise.resolve())],
    [/keepMs is required/, (locks) => locks.once('x', work)],
    [/keepMs must be/, (locks) => locks.once('x', work, { keepMs: 0 })],
    [/too late/, (locks) => locks.acquire('x', { signal: AbortSignal.abort(new Error('too late')) })],
  ])('%s, before any I/O', async (message, call) => {
    const store = memoryStore();
    const spies = [vi.spyOn(store, 'read'), vi.spyOn(store, 'swap')];
    await expect(call(newLocks({ store }))).rejects.toThrow(message);
    for (const spy of spies) expect(spy).not.toHaveBeenCalled();
  });
});
