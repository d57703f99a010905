import { describe, expect, test } from 'vitest';
import { explore, type Scenario } from './harness/index.ts';
import * as product from './harness/product.ts';
import { World } from './harness/world.ts';

const LEASE_MS = 1000;

function instance(world: World, options = {}) {
  const process = world.spawn();
  const locks = new product.Locks(process.options({ prefix: 's', leaseMs: LEASE_MS, ...options }));
  return Object.assign(locks, { process });
}

const scenario = (name: string, run: Scenario) => test(name, () => explore(3, run));

describe('a dead holder on a store without a clock', () => {
  async function die(world: World, names: string[]) {
    world.variant.clock = 'client';
    world.variant.bus = false;
    const dying = instance(world);
    await Promise.all(names.map((name) => dying.acquire(name)));
    dying.process.crash();
    await world.sleep(2 * LEASE_MS);
  }

  test.each([
    ['tryAcquire', (locks, name) => locks.tryAcquire(name)],
    ['acquire', (locks, name) => locks.acquire(name, { waitMs: Infinity })],
  ])('loses more locks than an instance remembers to %s', (_, take) =>
    explore(1, async (world) => {
      const names = Array.from({ length: 2500 }, (_, i) => `${i}`);
      await die(world, names);
      const heir = instance(world, { leaseMs: 600_000, pollMs: 400 });
      let taken = 0;
      for (const name of names) void take(heir, name).then((lease) => lease && taken++);
      await world.sleep(4 * LEASE_MS);
      expect(taken).toBe(names.length);
    }),
  );

  scenario('is reported as overdue, until the instance has watched it for a lease', async (world) => {
    await die(world, ['x']);
    const locks = instance(world);
    expect(await locks.holder('x')).toMatchObject({ fence: 1, remainingMs: 0 });
    await world.sleep(LEASE_MS);
    expect(await locks.holder('x')).toBeUndefined();
  });
});

test('a leader keeps its process alive for longer than the longest timer', async () => {
  const world = new World(1);
  const dayMs = 86_400_000;
  await world.scheduler.run(async () => {
    const locks = instance(world, { leaseMs: dayMs });
    const leading = locks.lead(
      'x',
      ({ signal }) => new Promise((end) => signal.addEventListener('abort', end)),
    );
    await world.sleep(60 * dayMs);
    expect(locks.process.timers.awaited).toBeGreaterThan(0);
    await Promise.all([locks.close(), leading]);
    world.checkNothingLeft(locks.process);
  }, 61 * dayMs);
  expect(world.violations).toEqual([]);
});

describe('callers that wait in once', () => {
  const skipped = { ran: false };
  const ran = { ran: true, value: undefined };
  const nothing = () => {};

  for (const where of ['their own instance', 'another instance']) {
    scenario(`all learn of a success in ${where} before it expires`, async (world) => {
      world.network.latencyMs = 5;
      const locks = instance(world);
      const runner = where === 'their own instance' ? locks : instance(world);
      const first = runner.once('x', () => world.sleep(300), { keepMs: 500 });
      await world.sleep(100);
      const others = Array.from({ length: 300 }, () => locks.once('x', nothing, { keepMs: 500 }));
      expect(await Promise.all([first, ...others])).toEqual([ran, ...others.map(() => skipped)]);
      await world.sleep(50);
      expect(await instance(world).tryAcquire('x')).toBeDefined();
      await locks.close();
      await world.sleep(50);
      world.checkNothingLeft(locks.process);
    });
  }

  scenario('look for a success again before they give up', async (world) => {
    const [runner, hog, locks] = [instance(world), instance(world), instance(world)];
    void runner.once('x', () => world.sleep(300), { keepMs: 60_000 });
    await world.sleep(100);
    void hog.acquire('x');
    await world.sleep(100);
    const call = (waitMs: number) => locks.once('x', nothing, { keepMs: 60_000, waitMs });
    const results = await Promise.all([call(10).catch(({ code }) => code), call(1000)]);
    expect(results).toEqual(['LOCK_BUSY', skipped]);
  });

  scenario('take no success that is older than their own keepMs', async (world) => {
    const locks = instance(world);
    await locks.once('x', nothing, { keepMs: 60_000 });
    const lease = await instance(world).acquire('x');
    await world.sleep(200);
    const strict = locks.once('x', nothing, { keepMs: 100 });
    await world.sleep(100);
    expect(await locks.once('x', nothing, { keepMs: 60_000 })).toEqual(skipped);
    await lease.release();
    expect(await strict).toEqual(ran);
  });

  scenario('take no success that had expired when they began', async (world) => {
    const locks = instance(world, { leaseMs: 10_000 });
    const { link } = locks.process;
    const delayTheRecordsReply = () => {
      link.holdReplyMs = () => 600;
    };
    const first = locks.once('x', delayTheRecordsReply, { keepMs: 100 });
    await world.sleep(300);
    link.holdReplyMs = () => 0;
    expect(await Promise.all([first, locks.once('x', nothing, { keepMs: 100 })])).toEqual([ran, ran]);
  });

  scenario('leave by their own signal or by close, and take nobody with them', async (world) => {
    const [locks, closing, stop] = [instance(world), instance(world), new AbortController()];
    const call = (on, signal?) => on.once('x', () => world.sleep(300), { keepMs: 60_000, signal });
    const first = call(locks);
    await world.sleep(100);
    const others = [call(locks, stop.signal), call(closing), call(locks)];
    const endings = Promise.all(others.map((each) => each.catch((why) => why.code ?? why)));
    await world.sleep(100);
    stop.abort('left');
    await closing.close();
    expect([await first, ...(await endings)]).toEqual([ran, 'left', 'CLOSED', skipped]);
  });
});
