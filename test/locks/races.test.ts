import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { Deferred } from '../../src/common/deferred.ts';
import { fakeTimers } from '../support/fake-timers.ts';
import { gate } from '../support/gate.ts';
import { until } from '../support/until.ts';
import { aborted, movableClocks, newLocks, overwrite, storeName, tap, untilQueued } from './support.ts';

const prefix = 'p';
const down = () => Promise.reject(new Error('down'));

/** `a` reaches the store through `way`, and `b` directly. */
function setUp(options = {}) {
  const way = tap();
  const clocks = movableClocks();
  const a = newLocks({ store: way.store, prefix, ...clocks.options, ...options });
  const b = newLocks({ store: tap(way.inner).store, prefix });
  function holdNextReply() {
    const held = gate();
    way.nextSwap((send) => send().then((reply) => held.wait().then(() => reply)));
    return held;
  }
  const queued = (length: number) => untilQueued(way.inner, prefix, 'x', length);
  return { way, a, b, ahead: clocks.ahead, holdNextReply, queued };
}

describe('locks that are taken together', () => {
  test('are sent as one record, yet each has one winner', async () => {
    const { a, way } = setUp();
    const sent = [];
    way.onSwap = (send, swaps) => {
      sent.push(new Set(swaps.map(({ draft }) => draft.data)).size);
      return send();
    };
    const leases = await Promise.all(['x', 'y', 'z', 'x', 'y'].map((name) => a.tryAcquire(name)));
    expect(leases.map((lease) => lease?.name)).toEqual(['x', 'y', 'z', undefined, undefined]);
    expect(sent[0]).toBe(1);
  });

  test('stay held when the grant of one of them fails', async () => {
    const { a, way } = setUp();
    way.nextSwap(async (send) => [(await send())[0], new Error('down')]);
    const [held, failed] = await Promise.allSettled([a.acquire('x'), a.acquire('y')]);
    expect([held.status, failed.status]).toEqual(['fulfilled', 'rejected']);
    await expect(a.acquire('x', { waitMs: 0 })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    expect(await a.tryAcquire('y')).toMatchObject({ name: 'y' });
  });
});

describe('a lease', () => {
  test.each(['monotonic', 'wall'])('ends by the %s clock before any timer fires', async (clock) => {
    const { a, ahead } = setUp();
    const lease = await a.acquire('x');
    const { signal } = lease;
    ahead[clock] += 9000;
    expect(lease.remainingMs).toBe(0);
    expect(signal.aborted).toBe(true);
    ahead[clock] = 0;
    expect([lease.remainingMs, await lease.release()]).toEqual([0, false]);
  });

  test('survives a failed renewal, and one whose reply is lost', async () => {
    const { a, b, way } = setUp({ leaseMs: 1500 });
    const lease = await a.acquire('x');
    const steps = [down, (send) => send().then(down)];
    way.onSwap = (send) => (steps.shift() ?? (() => send()))(send);
    await sleep(1600);
    expect(a.errors).toHaveLength(2);
    expect(lease.signal.aborted).toBe(false);
    expect(await b.tryAcquire('x')).toBeUndefined();
  });

  test('is not brought back by a renewal', async () => {
    const { a, b, way } = setUp({ leaseMs: 900 });
    const lease = await a.acquire('x');
    await overwrite(way.inner, storeName(prefix, 'l', 'x'), undefined);
    expect(await aborted(lease.signal)).toMatchObject({
      message: expect.stringContaining('no longer shows'),
    });
    expect(await b.holder('x')).toBeUndefined();
  });

  test.each(['request', 'reply'])("is released while a renewal's %s is on its way", async (part) => {
    const { a, b, way } = setUp({ leaseMs: 900 });
    const lease = await a.acquire('x');
    const held = gate();
    way.nextSwap(async (send) => {
      const early = part === 'reply' && (await send());
      await held.wait();
      return early || send();
    });
    await held.reached;
    expect(await Promise.all([lease.release(), lease.release()])).toEqual([true, true]);
    const { requests } = way;
    held.open();
    await sleep(400);
    expect([way.requests, lease.signal.aborted]).toEqual([requests, false]);
    expect(await b.tryAcquire('x')).toBeDefined();
  });

  test('whose release fails stops renewing, and runs out', async () => {
    const { a, b, way } = setUp({ leaseMs: 400 });
    const lease = await a.acquire('x');
    way.nextSwap(down);
    expect(await lease.release()).toBe(false);
    const { requests } = way;
    await b.acquire('x');
    expect([way.requests, lease.signal.aborted, a.errors.length]).toEqual([requests, false, 1]);
  });

  test('whose release is resent after others have had the lock was not lost', async () => {
    const { a, b, way } = setUp();
    const result = await a.withLock('x', () => {
      way.nextSwap(async (send) => {
        await send();
        await b.withLock('x', () => {});
        await b.acquire('x');
        return send();
      });
      return 'done';
    });
    expect(result).toBe('done');
  });
});

describe('acquiring', () => {
  test('gives back a grant that arrives after an abort', async () => {
    const { a, b, holdNextReply } = setUp({ leaseMs: 600_000 });
    const [held, stop] = [holdNextReply(), new AbortController()];
    const acquiring = a.acquire('x', { signal: stop.signal });
    await held.reached;
    stop.abort(new Error('enough'));
    await expect(acquiring).rejects.toThrow('enough');
    held.open();
    await b.acquire('x');
  });

  test('never runs work on a grant that arrived too late', async () => {
    const { a, b, ahead, holdNextReply } = setUp();
    const held = holdNextReply();
    const working = a.withLock('x', ({ fence, remainingMs }) => ({ fence, remainingMs }));
    await held.reached;
    const late = await b.holder('x');
    ahead.monotonic += 20_000;
    held.open();
    expect((await working).fence).toBeGreaterThan(late.fence);
    expect((await working).remainingMs).toBeGreaterThan(0);
  });

  test('recognises its own resent request, though a waiter has marked the record since', async () => {
    const { a, b, way, queued } = setUp();
    let first: unknown;
    way.nextSwap(async (send) => {
      await send();
      first = (await b.holder('x')).fence;
      b.acquire('x').catch(() => {});
      await queued(1);
      return send();
    });
    expect((await a.acquire('x')).fence).toBe(first);
  });

  test('rejects when a reply is lost, and is not then kept out by its own unused grant', async () => {
    const { a, way } = setUp();
    way.nextSwap((send) => send().then(down));
    await expect(a.acquire('x')).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    expect(await a.tryAcquire('x')).toBeDefined();
  });

  test("a failed release hides neither the work's error nor its value", async () => {
    const { a, way } = setUp();
    const failure = new Error('mine');
    const failing = a.withLock('x', () => {
      way.nextSwap(down);
      throw failure;
    });
    await expect(failing).rejects.toBe(failure);
    expect(await a.withLock('y', () => way.nextSwap(down) ?? 7)).toBe(7);
  });

  test('takes two requests for a new name, and two for the same name again', async () => {
    const { a, way } = setUp();
    for (const name of ['x', 'y', 'x', 'x']) await a.withLock(name, () => {});
    expect(way.requests).toBe(8);
  });
});

describe('waiting', () => {
  test('100 waiters cost what one does, keep their order, and can leave', async () => {
    const { a, b, way, queued } = setUp({ pollMs: 4000 });
    const lease = await b.acquire('x');
    const [stop, order] = [new AbortController(), []];
    const calls = Array.from({ length: 100 }, (_, i) =>
      a.withLock('x', () => order.push(i), { signal: i % 2 ? undefined : stop.signal }).catch((why) => why),
    );
    await queued(1);
    await sleep(200);
    expect(way.requests).toBeLessThan(8);
    stop.abort('left');
    expect(new Set(await Promise.all(calls.filter((_, i) => i % 2 === 0)))).toEqual(new Set(['left']));
    await lease.release();
    await Promise.all(calls);
    expect(order).toEqual(Array.from({ length: 50 }, (_, i) => 2 * i + 1));
  });

  test.each([1, 2, 3])("misses no release that follows the waiter's swap number %i", async (number) => {
    const { a, b, way } = setUp({ pollMs: 4000 });
    const lease = await b.acquire('x');
    let swaps = 0;
    way.onSwap = async (send) => {
      const reply = await send();
      if (++swaps === number) await lease.release();
      return reply;
    };
    expect(await Promise.race([a.acquire('x'), sleep(3000, 'polled', { ref: false })])).toHaveProperty(
      'fence',
    );
  });

  test('a releaser that is paused as it asks again does not pass those already queued', async () => {
    fakeTimers({ toFake: ['Date', 'performance'] });
    const { a, b, way, ahead, queued } = setUp();
    const c = newLocks({ store: tap(way.inner).store, prefix });
    const lease = await a.acquire('x');
    const order: string[] = [];
    const work = gate();
    const calls: Promise<unknown>[] = [b.withLock('x', work.wait)];
    await queued(1);
    calls.push(c.withLock('x', () => order.push('queued')));
    await queued(2);
    await lease.release();
    calls.push(a.withLock('x', () => order.push('releaser')));
    ahead.monotonic += 5;
    await work.reached;
    await queued(2);
    work.open();
    await Promise.all(calls);
    expect(order).toEqual(['queued', 'releaser']);
  });

  test('survives a lost wake-up and a damaged queue', async () => {
    const { a, b, way, queued } = setUp();
    const publish = vi.spyOn(way.inner.bus, 'publish').mockResolvedValue();
    await overwrite(way.inner, storeName(prefix, 'q', 'x'), 'nonsense');
    const lease = await b.acquire('x');
    const waiting = a.acquire('x');
    await queued(1);
    await lease.release();
    await waiting;
    expect(publish).toHaveBeenCalled();
  });

  test('passes over a waiter that has died, and removes it', async () => {
    const { a, b, way, queued } = setUp();
    const lease = await b.acquire('x');
    await overwrite(way.inner, storeName(prefix, 'q', 'x'), `Q1 dead,100,1,${Date.now() + 600_000}`);
    const waiting = a.acquire('x');
    await queued(2);
    await lease.release();
    await waiting;
    await queued(0);
  });
});

test('a lock is not kept for a waiter that has just left', async () => {
  fakeTimers();
  const { way, a, b } = setUp();
  const settle = () => vi.advanceTimersByTimeAsync(1);
  const leaver = newLocks({ store: tap(way.inner).store, prefix });
  const first = await b.acquire('x');
  const second = a.acquire('x');
  await settle();
  const left = expect(leaver.acquire('x')).rejects.toMatchObject({ code: 'CLOSED' });
  await settle();
  await first.release();
  await settle();
  await Promise.all([leaver.close(), left]);
  await (await second).release();
  await settle();
  expect(await b.tryAcquire('x')).toBeDefined();
});

test('nor for one that leaves while the release is on its way', async () => {
  const { way, a, b, queued } = setUp();
  const leaver = newLocks({ store: tap(way.inner).store, prefix, pollMs: 4000 });
  const lease = await a.acquire('x');
  const left = expect(leaver.acquire('x')).rejects.toMatchObject({ code: 'CLOSED' });
  await queued(1);
  way.onSwap = async (send, [{ draft }]) => {
    if (draft.data.includes('free') && !draft.data.includes('free -')) await leaver.close();
    return send();
  };
  await lease.release();
  await Promise.all([a.close(), left]);
  expect(await b.tryAcquire('x')).toBeDefined();
});

describe('once', () => {
  test('does not count work that lost its lease', async () => {
    const { a, b, ahead } = setUp();
    const interrupted = a.once('x', () => (ahead.monotonic += 20_000), { keepMs: 60_000 });
    await expect(interrupted).rejects.toMatchObject({ code: 'LEASE_LOST' });
    expect(await b.once('x', () => 1, { keepMs: 60_000 })).toEqual({ ran: true, value: 1 });
  });

  test('tries again to record a success, and says so if it cannot', async () => {
    const { a, b, way } = setUp({ leaseMs: 600 });
    expect(await a.once('x', () => way.nextSwap(down), { keepMs: 60_000 })).toMatchObject({ ran: true });
    expect(await b.once('x', vi.fn(), { keepMs: 60_000 })).toEqual({ ran: false });
    const unrecorded = a.once('y', () => (way.onSwap = down), { keepMs: 60_000 });
    await expect(unrecorded).rejects.toThrow(/succeeded, but that could not be recorded/);
  });

  test('does not start the work if its signal aborts just after the grant', async () => {
    const { a, way } = setUp();
    const [shutdown, work] = [new AbortController(), vi.fn()];
    way.onSwap = (send, [{ name }]) => {
      if (name.includes(':ot#')) shutdown.abort(new Error('shutdown'));
      return send();
    };
    await expect(a.once('x', work, { keepMs: 60_000, signal: shutdown.signal })).rejects.toThrow('shutdown');
    expect(work).not.toHaveBeenCalled();
  });

  test('gives its value if it is closed while it records the success', async () => {
    const { a, holdNextReply } = setUp();
    const recording = new Deferred();
    const running = a.once('x', () => recording.resolve(holdNextReply()) ?? 7, { keepMs: 60_000 });
    const held = await recording.promise;
    await held.reached;
    const closing = a.close();
    held.open();
    expect(await running).toEqual({ ran: true, value: 7 });
    await closing;
  });
});

describe('lead', () => {
  test('waits for the work of a lost term to end before it campaigns again', async () => {
    const { a, way } = setUp({ leaseMs: 600 });
    const [ending, fences] = [gate(), []];
    const leading = a.lead('x', async ({ fence, signal }) => {
      if (fences.push(fence) === 2) return 'second term';
      await overwrite(way.inner, storeName(prefix, 'l', 'x'), undefined);
      await aborted(signal);
      await ending.wait();
      throw signal.reason;
    });
    await ending.reached;
    await sleep(100);
    expect(fences).toHaveLength(1);
    ending.open();
    expect(await leading).toBe('second term');
    expect(a.errors.map(({ name }) => name)).toEqual(['LeaseLostError']);
  });

  test("resigns and rejects with the work's error", async () => {
    const { a, b } = setUp();
    await expect(a.lead('x', () => Promise.reject(new Error('mine')))).rejects.toThrow('mine');
    expect(await b.tryAcquire('x')).toBeDefined();
  });

  test('resigns though the work ignores its signal', async () => {
    const { a, b } = setUp({ leaseMs: 1000 });
    const [stop, never] = [new AbortController(), gate()];
    const leading = a.lead('x', never.wait, { signal: stop.signal });
    await never.reached;
    stop.abort();
    expect(await leading).toBeUndefined();
    expect(await b.tryAcquire('x')).toBeDefined();
  });

  test('campaigns through an outage', async () => {
    const { a, way } = setUp({ leaseMs: 400 });
    way.onSwap = down;
    const leading = a.lead('x', () => 'led');
    await until('two failures', () => a.errors.length >= 2);
    way.onSwap = (send) => send();
    expect(await leading).toBe('led');
  });
});
