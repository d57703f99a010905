import { expect, test, vi } from 'vitest';
import { Deferred } from '../../src/common/deferred.ts';
import { Wakeups } from '../../src/store/wakeups.ts';
import { advance, gatewayTo, settle, useFakeTimers } from './held-store.ts';

useFakeTimers();

function setUp(members = {}) {
  const { gateway } = gatewayTo(members);
  const report = vi.fn();
  const open = () => new Wakeups(gateway, 'channel', { report });
  return { here: open(), there: open(), report };
}

function sleeping(watch, ms = 1000) {
  const state = { awake: false };
  void watch.sleep(ms).then(() => Object.assign(state, { awake: true }));
  return state;
}

test('a wake-up from elsewhere reaches its own topic only, even between two sleeps', async () => {
  const { here, there } = setUp();
  const [a, b] = [here.watch('a'), here.watch('b')];
  await Promise.all([a.sleep(1000), b.sleep(1000)]);
  const sleeps = [sleeping(a), sleeping(b)];
  await there.wake('a');
  await settle();
  expect(sleeps).toEqual([{ awake: true }, { awake: false }]);
  await there.wake('a');
  await settle();
  await a.sleep(1000);
  const next = sleeping(a);
  await settle();
  expect(next.awake).toBe(false);
});

test('without a bus, waiters share the shortest timer, and are woken from this process', async () => {
  const { here } = setUp({ bus: undefined });
  const watches = [500, 50, 200].map((ms) => [here.watch('a'), ms]);
  const sleeps = watches.map(([watch, ms]) => sleeping(watch, ms));
  expect(vi.getTimerCount()).toBe(1);
  await advance(50);
  expect(sleeps).toEqual(Array(3).fill({ awake: true }));
  const again = watches[0][0].sleep(1000);
  await here.wake('a');
  await again;
  expect(vi.getTimerCount()).toBe(0);
});

test('everybody looks again once the subscription holds, and at close', async () => {
  const ready = new Deferred();
  const close = vi.fn(async () => {});
  const subscribe = vi.fn(() => ({ ready: ready.promise, close }));
  const { here } = setUp({ bus: { subscribe } });
  const watch = here.watch('a');
  const first = watch.sleep(1000);
  ready.resolve();
  await first;
  await Promise.all([watch.sleep(1000), here.close()]);
  here.watch('b');
  expect([subscribe.mock.calls.length, close.mock.calls.length, vi.getTimerCount()]).toEqual([1, 1, 0]);
});

test('a failing bus is reported, and subscribed to again after a while', async () => {
  const denied = () => Promise.reject(new Error('denied'));
  const subscribe = vi.fn(() => ({ ready: denied(), close: async () => {} }));
  const { here, report } = setUp({ bus: { subscribe, publish: denied } });
  here.watch('a');
  await here.wake('a');
  await advance(4999);
  expect(report.mock.calls.map(([error]) => error.code)).toEqual(['STORE_UNAVAILABLE', 'STORE_UNAVAILABLE']);
  here.watch('a');
  expect(subscribe).toHaveBeenCalledTimes(1);
  await advance(1);
  here.watch('a');
  expect(subscribe).toHaveBeenCalledTimes(2);
});

test('the last watcher takes the timer with it', () => {
  const { here } = setUp({ bus: undefined });
  const [one, two] = [here.watch('a'), here.watch('a')];
  sleeping(two);
  one.close();
  expect(vi.getTimerCount()).toBe(1);
  two.close();
  expect(vi.getTimerCount()).toBe(0);
});

test('closing a watch twice leaves the other watchers listening', async () => {
  const { here } = setUp();
  const [leaving, staying] = [here.watch('topic'), here.watch('topic')];
  await settle();
  await staying.sleep(1000);
  leaving.close();
  leaving.close();
  const state = sleeping(staying);
  await here.wake('topic');
  await settle();
  expect(state.awake).toBe(true);
});
