import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { Locks } from '../../src/index.ts';
import { gate } from '../support/gate.ts';
import { describeStores, uniquePrefix } from '../support/stores.ts';
import { until } from '../support/until.ts';
import { aborted, newLocks, overwrite, storeName, tap, untilQueued } from './support.ts';

describeStores(
  'locks',
  (fixture) => {
    async function setUp(count = 2, options = {}) {
      const prefix = uniquePrefix();
      const store = await fixture.open();
      const stores = await Promise.all(Array.from({ length: count }, () => fixture.open()));
      const all = stores.map((own, i) => newLocks({ store: own, prefix, owner: `host ${i}`, ...options }));
      const queued = (length: number) => untilQueued(store, prefix, 'x', length);
      return { prefix, store, all, a: all[0], b: all[1], queued };
    }

    /** Takes the lock `x`, and is never heard from again. */
    async function crashHolding(prefix: string, leaseMs: number) {
      const way = tap(await fixture.open());
      const lease = await newLocks({ store: way.store, prefix, leaseMs }).acquire('x');
      way.onSwap = () => Promise.reject(new Error('gone'));
      return lease;
    }

    test('a lock has one holder, and each grant a higher fence', async () => {
      const { all } = await setUp(3);
      const fences: number[] = [];
      let inside = 0;
      const work = async ({ fence }) => {
        expect(++inside).toBe(1);
        fences.push(fence);
        await sleep(1);
        inside--;
      };
      await Promise.all(Array.from({ length: 24 }, (_, i) => all[i % 3].withLock('x', work)));
      expect(fences).toEqual([...new Set(fences)].sort((x, y) => x - y));
      expect(fences.filter(Number.isSafeInteger)).toHaveLength(24);
      expect(all.flatMap(({ errors }) => errors)).toEqual([]);
    });

    test('tryAcquire, holder and release', async () => {
      const { a, b } = await setUp();
      expect(await b.holder('x')).toBeUndefined();
      const tries = await Promise.all([a.tryAcquire('x'), a.tryAcquire('x'), a.tryAcquire('x')]);
      const [lease, ...others] = tries.filter(Boolean);
      expect(others).toEqual([]);
      expect(await b.tryAcquire('x')).toBeUndefined();
      const holder = await b.holder('x');
      expect(holder).toMatchObject({ owner: 'host 0', fence: lease.fence });
      expect(holder.remainingMs).toBeGreaterThan(0);
      expect(holder.remainingMs).toBeLessThanOrEqual(10_000);
      expect(lease.remainingMs).toBeLessThanOrEqual(9000);
      expect(await lease.release()).toBe(true);
      expect([lease.remainingMs, lease.signal.aborted]).toEqual([0, false]);
      expect(await b.holder('x')).toBeUndefined();
      {
        await using next = await b.tryAcquire('x');
        expect(next.fence).toBeGreaterThan(lease.fence);
      }
      expect(await a.holder('x')).toBeUndefined();
    });

    test('any name works, and names and prefixes stay apart', async () => {
      const { a, store, prefix } = await setUp(1);
      const long = 'é'.repeat(5000);
      const names = ['x', 'x ', '{x}', '{}', 'a\r\nb', '\0', '\ud800', '\ud801', `${long}1`, `${long}2`];
      const other = newLocks({ store, prefix: `${prefix}:l#` });
      const leases = await Promise.all([...names.map((name) => a.tryAcquire(name)), other.tryAcquire('x')]);
      expect(leases.map((lease) => lease?.name)).toEqual([...names, 'x']);
    });

    test('a lease renews itself, also once a waiter has marked it', async () => {
      const { a, b, queued } = await setUp(2, { leaseMs: 1200 });
      const lease = await a.acquire('x');
      const waiting = b.acquire('x');
      await queued(1);
      expect(await Promise.race([waiting, sleep(1600, 'still held')])).toBe('still held');
      expect(await b.holder('x')).toMatchObject({ fence: lease.fence });
      expect(await lease.release()).toBe(true);
      expect((await waiting).fence).toBeGreaterThan(lease.fence);
    });

    test('waiters are served in arrival order, and the releaser goes to the back', async () => {
      const { all, a, queued } = await setUp(4, { pollMs: fixture.hasBus ? 4000 : 500 });
      const lease = await a.acquire('x');
      const order: number[] = [];
      const calls = [];
      for (const i of [3, 1, 2]) {
        calls.push(all[i].withLock('x', () => order.push(i)));
        await queued(calls.length);
      }
      await lease.release();
      await Promise.all([...calls, a.withLock('x', () => order.push(0))]);
      expect(order).toEqual([3, 1, 2, 0]);
      await queued(0);
    });

    test('a waiter that gives up leaves nothing behind', async () => {
      const { a, b, queued } = await setUp();
      const lease = await a.acquire('x');
      const busy = { name: 'LockBusyError', code: 'LOCK_BUSY', key: 'x' };
      await expect(b.acquire('x', { waitMs: 0 })).rejects.toMatchObject(busy);
      await expect(b.acquire('x', { waitMs: 150 })).rejects.toThrow(/150 ms.*host 0 holds it/);
      const stop = new AbortController();
      const waiting = b.acquire('x', { signal: stop.signal });
      await queued(1);
      stop.abort(new Error('enough'));
      await expect(waiting).rejects.toBe(stop.signal.reason);
      await queued(0);
      await lease.release();
      expect(await b.tryAcquire('x')).toBeDefined();
    });

    test("a dead holder's lock passes on, though its record is still there", async () => {
      const { a, prefix } = await setUp(1);
      const dead = await crashHolding(prefix, 600);
      const lease = await a.acquire('x');
      expect(dead.signal.reason).toMatchObject({ code: 'LEASE_LOST', key: 'x' });
      expect(lease.fence).toBeGreaterThan(dead.fence);
    });

    test('one try by a new process is enough after a crash', async () => {
      const { a, prefix } = await setUp(1);
      const dead = await crashHolding(prefix, 500);
      await until('the lease to be overdue', async () => !(await a.holder('x'))?.remainingMs);
      await sleep(5);
      const lease = await newLocks({ store: await fixture.open(), prefix }).tryAcquire('x');
      expect(lease?.fence).toBeGreaterThan(dead.fence);
    });

    test('a lease whose record has gone is lost, and frees nobody else', async () => {
      const { a, b, store, prefix } = await setUp();
      const working = a.withLock('x', async () => {
        await overwrite(store, storeName(prefix, 'l', 'x'), undefined);
        expect(await b.tryAcquire('x')).toBeDefined();
      });
      await expect(working).rejects.toMatchObject({ code: 'LEASE_LOST' });
      expect(await a.holder('x')).toMatchObject({ owner: 'host 1' });
    });

    test('an unreadable record is never taken for a free lock', async () => {
      const { a, store, prefix } = await setUp(1);
      await overwrite(store, storeName(prefix, 'l', 'x'), 'L2 from a later version');
      await overwrite(store, storeName(prefix, 'o', 'y'), 'done?');
      const calls = [a.acquire('x'), a.tryAcquire('x'), a.holder('x'), a.once('y', vi.fn(), { keepMs: 1 })];
      for (const { reason } of await Promise.allSettled(calls)) {
        expect(reason).toMatchObject({ code: 'DAMAGED_RECORD', message: expect.stringContaining(prefix) });
      }
    });

    test('work that asks for its own lock through another store object gets a CycleError', async () => {
      const { a, prefix, store, queued } = await setUp(1);
      const alias = newLocks({ store: tap(store).store, prefix, waitMs: 5000 });
      const inLine = gate();
      const holding = a.withLock('x', async () => {
        await inLine.wait();
        for (const call of [
          () => alias.acquire('x'),
          () => alias.once('x', vi.fn(), { keepMs: 1 }),
          () => alias.lead('x', vi.fn()),
        ]) {
          await expect(call()).rejects.toMatchObject({ code: 'CYCLE', key: 'x' });
        }
      });
      await inLine.reached;
      const outsider = alias.withLock('x', () => 'served', { waitMs: Infinity });
      await queued(1);
      inLine.open();
      expect(await Promise.all([holding, outsider])).toEqual([undefined, 'served']);
    });

    test('once runs one of many calls, takes over after an error, and runs again after keepMs', async () => {
      const { all, a, queued } = await setUp(3);
      const failing = gate();
      const first = a.once('x', () => failing.wait().then(() => Promise.reject(new Error('no'))), {
        keepMs: 60_000,
      });
      await failing.reached;
      const work = vi.fn(async () => 'sent');
      const others = Promise.all(all.slice(1).map((locks) => locks.once('x', work, { keepMs: 60_000 })));
      await queued(2);
      failing.open();
      await expect(first).rejects.toThrow('no');
      expect(await others).toEqual(expect.arrayContaining([{ ran: true, value: 'sent' }, { ran: false }]));
      await a.withLock('x', () => {});
      expect(await a.once('x', work, { keepMs: 60_000 })).toEqual({ ran: false });
      expect(work).toHaveBeenCalledTimes(1);
      await sleep(25);
      expect(await a.once('x', work, { keepMs: 20 })).toEqual({ ran: true, value: 'sent' });
    });

    test('once takes over from a crashed run', async () => {
      const { a, prefix } = await setUp(1);
      await crashHolding(prefix, 500);
      expect(await a.once('x', () => 1, { keepMs: 1000 })).toEqual({ ran: true, value: 1 });
    });

    test('a leader that stops hands over without waiting out its lease', async () => {
      const { a, b, queued } = await setUp(2, { leaseMs: 600_000 });
      const [stop, leading, events] = [new AbortController(), gate(), []];
      const work = async ({ signal }) => {
        void leading.wait();
        events.push(await aborted(signal));
        await sleep(20);
        events.push('stopped');
      };
      const first = a.lead('x', work, { signal: stop.signal });
      await leading.reached;
      const second = b.lead('x', () => events.push('second'));
      await queued(1);
      stop.abort('shutdown');
      expect(await Promise.all([first, second])).toEqual([undefined, 3]);
      expect(events).toEqual(['shutdown', 'stopped', 'second']);
      expect(await a.holder('x')).toBeUndefined();
    });

    test('close frees locks, and ends waits and campaigns', async () => {
      const { a, b, queued } = await setUp();
      await b.acquire('x');
      const lease = await a.acquire('y');
      const calls = Promise.allSettled([a.acquire('x'), a.withLock('x', vi.fn()), a.lead('x', vi.fn())]);
      await queued(1);
      await a.close();
      expect((await calls).map((call) => call.reason?.code)).toEqual(['CLOSED', 'CLOSED', undefined]);
      expect(lease.signal.reason).toMatchObject({ code: 'LEASE_LOST' });
      expect(await b.tryAcquire('y')).toBeDefined();
      await queued(0);
      await expect(a.acquire('z')).rejects.toMatchObject({ code: 'CLOSED' });
    });
  },
  ({ hasLocks }) => hasLocks,
);

describeStores(
  'locks',
  (fixture) => {
    test('the store is refused, with the reason', async () => {
      const store = await fixture.open();
      expect(() => new Locks({ store, prefix: 'p' })).toThrow(/cannot hold locks, because .*evict/);
    });
  },
  ({ hasLocks }) => !hasLocks,
);
