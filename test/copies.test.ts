// Bundlers put several copies of the package in one process.
import { channel } from 'node:diagnostics_channel';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { connect } from './support/redis-clients.ts';
import { startRedis } from './support/redis-server.ts';
import { uniquePrefix } from './support/stores.ts';

async function loadCopy() {
  vi.resetModules();
  return { ...(await import('../src/index.ts')), ...(await import('../src/opentelemetry.ts')) };
}

const copies = [];
beforeAll(async () => {
  copies.push(await loadCopy(), await loadCopy());
  expect(copies[0].Locks).not.toBe(copies[1].Locks);
});

function locksOfEach(options = {}) {
  const prefix = uniquePrefix();
  const all = copies.map(({ Locks }) => new Locks({ prefix, ...options }));
  onTestFinished(async () => void (await Promise.all(all.map((locks) => locks.close()))));
  return all;
}

test('locks without a store exclude each other', async () => {
  const [one, other] = locksOfEach();
  await one.acquire('a');
  expect(await other.tryAcquire('a')).toBeUndefined();
});

test('their fences rise, though the clock steps back', async () => {
  vi.useFakeTimers({ toFake: ['Date', 'performance'], now: Date.now() + 60_000 });
  onTestFinished(() => void vi.useRealTimers());
  const [one, other] = locksOfEach();
  vi.advanceTimersByTime(1e12);
  const first = await one.withLock('a', ({ fence }) => fence);
  vi.useRealTimers();
  expect(await other.withLock('a', ({ fence }) => fence)).toBeGreaterThan(first);
});

test('work that asks another copy for its own lock is told so', async () => {
  const server = await startRedis();
  onTestFinished(() => server.stop());
  const { client, close } = await connect('ioredis', server);
  onTestFinished(close);
  const [one, other] = locksOfEach({ connection: client, waitMs: 0 });
  await expect(one.withLock('a', () => other.acquire('a'))).rejects.toMatchObject({ code: 'CYCLE' });
});

test("one copy's instrument() replaces another's", () => {
  copies[0].instrument();
  copies[1].instrument().disable();
  expect(channel('leasekit:start').hasSubscribers).toBe(false);
});
