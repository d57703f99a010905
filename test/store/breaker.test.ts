import { expect, test, vi } from 'vitest';
import { Breaker } from '../../src/store/breaker.ts';
import { advance, gatewayTo, settle, useFakeTimers } from './held-store.ts';

useFakeTimers();

function setUp(members = {}) {
  const { settings, requests } = gatewayTo({ hold: true, ...members });
  const breaker = new Breaker(settings);
  /** Gives a list that collects every outcome of the call. */
  function call(send = () => settings.store.read(['name'])) {
    const outcomes = [];
    const note = (outcome) => outcomes.push(outcome.code ?? 'ok');
    breaker.run({ names: ['name'], send, succeed: note, fail: note });
    return outcomes;
  }
  return { breaker, requests, call };
}

test('a call times out once, and later calls fail without being sent', async () => {
  const { requests, call } = setUp();
  const outcomes = call();
  await advance(999);
  expect(outcomes).toEqual([]);
  await advance(1);
  requests[0].answer();
  await settle();
  expect(outcomes).toEqual(['STORE_TIMEOUT']);
  const send = vi.fn();
  expect(call(send)).toEqual(['STORE_TIMEOUT']);
  expect(send).not.toHaveBeenCalled();
});

test.each([
  ['an answer', (probe) => probe.answer()],
  ['a refusal', (probe) => probe.reject(new Error('refused'))],
])('one probe runs at a time, and %s ends the outage', async (_what, end) => {
  const { breaker, requests, call } = setUp();
  call();
  call();
  await advance(1000);
  expect(requests.splice(0)).toHaveLength(3);
  await advance(1000);
  await advance(100);
  expect([breaker.isOpen, requests.map(({ args }) => args[0])]).toEqual([true, [['name']]]);
  end(requests[0]);
  await settle();
  expect([breaker.isOpen, vi.getTimerCount()]).toEqual([false, 0]);
});

test('a reply that waited out a pause in the socket is no time-out', async () => {
  const { breaker, requests, call } = setUp();
  const outcomes = call();
  vi.advanceTimersByTime(5000);
  requests[0].answer();
  await settle();
  expect([outcomes, breaker.isOpen]).toEqual([['ok'], false]);
});

test('a rejection or a throw fails the call, and does not open the breaker', async () => {
  const { breaker, call } = setUp();
  const outcomes = [call(() => Promise.reject('text')), call(() => JSON.parse('{'))];
  await settle();
  expect(outcomes).toEqual([['STORE_UNAVAILABLE'], ['STORE_UNAVAILABLE']]);
  expect([breaker.isOpen, vi.getTimerCount()]).toEqual([false, 0]);
  expect(breaker.wrap(new Error('gone')).message).toBe('The test store failed: gone');
});

test('a local store has no deadline', () => {
  setUp({ local: true }).call();
  expect(vi.getTimerCount()).toBe(0);
});

test('close ends the probing', async () => {
  const { breaker, requests, call } = setUp();
  call();
  await advance(1000);
  breaker.close();
  for (const ms of [1000, 100, 1000]) await advance(ms);
  expect([requests.length, vi.getTimerCount()]).toEqual([2, 0]);
});
