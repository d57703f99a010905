import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { Locks, memoryStore } from '../../src/index.ts';
import { fakeTimers } from '../support/fake-timers.ts';
import { gate } from '../support/gate.ts';
import { lazyQueries } from '../support/lazy.ts';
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

test('a queue takes no room from locks in a store that is nearly full', async () => {
  const store = memoryStore({ maxEntries: 2 });
  const [holder, rival] = [newLocks({ store }), newLocks({ store })];
  const lease = await holder.acquire('a');
  const waiting = rival.acquire('a');
  await expect.poll(() => store.size).toBe(2);
  expect(await holder.tryAcquire('b')).toBeDefined();
  await lease.release();
  await waiting;
});

describe('under fake timers', () => {
  function instances(length: number) {
    fakeTimers();
    const store = memoryStore();
    return Array.from({ length }, () => newLocks({ store }));
  }

  test('a bid that was queued while another held and released the lock gets a higher fence', async () => {
    const [a, b] = instances(2);
    const first = a.withLock('x', ({ fence }) => fence);
    // More batches than a gateway sends at once.
    const leases = (await Promise.all(Array.from({ length: 200 }, () => b.tryAcquire('x')))).filter(Boolean);
    expect(leases).toHaveLength(1);
    expect(leases[0].fence).toBeGreaterThan(await first);
    expect(await a.holder('x')).toMatchObject({ fence: leases[0].fence });
  });

  test('a contended lock passes on though no time does', async () => {
    const fences: number[] = [];
    const calls = (locks) => [1, 2, 3].map(() => locks.withLock('x', ({ fence }) => fences.push(fence)));
    await Promise.all(instances(8).flatMap(calls));
    expect(fences).toEqual([...new Set(fences)].sort());
  });

  test('renewing a short lease does not visit the long ones', async () => {
    const [locks] = instances(1);
    const long = await locks.acquire('long', { leaseMs: 600_000 });
    const short = await locks.acquire('short', { leaseMs: 100 });
    const tend = vi.spyOn(long, 'tend');
    await vi.advanceTimersByTimeAsync(1000);
    expect(tend).not.toHaveBeenCalled();
    expect(await short.release()).toBe(true);
    await vi.advanceTimersByTimeAsync(600_000);
    expect(await long.release()).toBe(true);
  });

  test('a lease renews, and a wait ends', async () => {
    const [a, b] = instances(2);
    const lease = await a.acquire('x');
    const refusal = b.acquire('x').catch((error) => error.code);
    await vi.advanceTimersByTimeAsync(30_000);
    expect([await refusal, lease.signal.aborted]).toEqual(['LOCK_BUSY', false]);
  });
});

test('work does not start if its Locks is closed just after the grant', async () => {
  const [locks, work] = [newLocks({ store: memoryStore() }), vi.fn()];
  const closing = locks.withLock('a', () => void locks.close()).catch(() => {});
  await expect(locks.withLock('b', work)).rejects.toThrow('its Locks was closed');
  await closing;
  expect(work).not.toHaveBeenCalled();
});

test("a store's failure names the lock", async () => {
  const store = memoryStore();
  for (const method of ['read', 'swap']) vi.spyOn(store, method).mockRejectedValue(new Error('down'));
  const locks = newLocks({ store });
  for (const call of [
    () => locks.acquire('x'),
    () => locks.tryAcquire('x'),
    () => locks.holder('x'),
    () => locks.once('x', vi.fn(), { keepMs: 1 }),
  ]) {
    await expect(call()).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE', key: 'x' });
  }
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

  test.each(Object.entries(lazyQueries))('is an error inside a lazy %s', async (_, lazy) => {
    const locks = newLocks({});
    await expect(locks.withLock('x', () => lazy(() => locks.acquire('x')))).rejects.toMatchObject(cycle);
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
