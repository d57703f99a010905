import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { FENCE_TABLE_SQL } from '../../src/postgres.ts';
import { startChild } from '../support/child.ts';
import { type PostgresServer, startPostgres } from '../support/postgres-server.ts';
import { startProxy } from '../support/proxy.ts';
import { describeStores, uniquePrefix } from '../support/stores.ts';
import { until } from '../support/until.ts';
import { newLocks, overwrite, storeName, untilQueued } from './support.ts';

const leaseMs = 1500;
const named =
  (...names: string[]) =>
  ({ name }) =>
    names.includes(name);

let database: PostgresServer;
beforeAll(async () => {
  database = await startPostgres();
  await database.query(`${FENCE_TABLE_SQL} CREATE TABLE notes (id text PRIMARY KEY, author text)`);
});
afterAll(() => database?.stop());

function start(role: string, description, options, onMessage?) {
  const child = startChild(new URL('locks.worker.ts', import.meta.url), {
    args: [
      JSON.stringify({ role, description, options: { leaseMs, ...options }, database: database.config }),
    ],
    execArgv: ['--unhandled-rejections=strict'],
    onMessage,
  });
  onTestFinished(async () => void (await child.kill()));
  return { ...child, event: (name: string) => child.next(({ event }) => event === name) };
}

async function proxied(description) {
  const proxy = await startProxy(description.target);
  onTestFinished(() => proxy.stop());
  return { proxy, description: { ...description, target: { host: proxy.host, port: proxy.port } } };
}

describeStores(
  'processes',
  (fixture) => {
    test('PostgreSQL refuses the write of a holder that was stopped past its lease', async () => {
      const prefix = uniquePrefix();
      await database.query('INSERT INTO notes VALUES ($1)', [prefix]);
      const first = start('writer', fixture.description, { prefix, owner: 'first' });
      const old = await first.event('holding');
      first.pause();
      first.send('write');
      const second = start('writer', fixture.description, { prefix, owner: 'second', leaseMs: 20_000 });
      expect((await second.event('holding')).fence).toBeGreaterThan(old.fence);
      second.send('write');
      expect(await second.event('ended')).toMatchObject({ outcome: undefined });
      const third = await newLocks({ store: await fixture.open(), prefix }).acquire('x');

      first.resume();
      expect(await first.event('wrote')).toMatchObject({ refusal: 'STALE_FENCE', aborted: true });
      expect(await first.event('ended')).toMatchObject({ outcome: 'LEASE_LOST' });
      expect(await database.query('SELECT author FROM notes WHERE id = $1', [prefix])).toEqual([
        { author: 'second' },
      ]);
      expect(await third.release()).toBe(true);
    });

    test("a killed holder's lock is free within one lease", async () => {
      const [prefix, store] = [uniquePrefix(), await fixture.open()];
      const child = start('holder', fixture.description, { prefix });
      const { fence } = await child.event('holding');
      await child.kill();
      const locks = newLocks({ store, prefix });
      // A wait that ends after one lease finds the lock free. The extra covers a renewal still on its way.
      expect((await locks.acquire('x', { waitMs: leaseMs + 500 })).fence).toBeGreaterThan(fence);
    });

    test('two of three candidates never lead at once', { timeout: 90_000 }, async () => {
      const [prefix, store, events] = [uniquePrefix(), await fixture.open(), []];
      const candidates = await Promise.all(
        [0, 1, 2].map(async (who) => {
          const { proxy, description } = await proxied(fixture.description);
          const onMessage = (message) => events.push({ ...message, who });
          return { proxy, child: start('candidate', description, { prefix }, onMessage) };
        }),
      );
      const all = (name: string) => events.filter(({ event }) => event === name);
      const leaders = () =>
        all('leading').filter(({ fence }) => !all('stepped down').some((end) => end.fence === fence));
      const leaderAfter = (old) =>
        until('a new leader', () => leaders().find(({ fence }) => fence > old.fence));
      await until('three candidates', () => all('campaigning').length === 3);
      await untilQueued(store, prefix, 'x', 2);

      const first = await leaderAfter({ fence: 0 });
      candidates[first.who].proxy.silence();
      let last = await leaderAfter(first);
      for (const { proxy } of candidates) proxy.silence();
      await until('nobody to lead', () => leaders().length === 0);
      for (const { proxy } of candidates) proxy.restore();
      for (const _ of candidates) {
        last = await leaderAfter(last);
        const { child } = candidates[last.who];
        child.send('stop');
        expect(await child.exited).toEqual({ code: 0, signal: null });
      }

      const terms = events.filter(({ fence }) => fence).sort((a, b) => Number(a.at - b.at));
      const fences = [...new Set(terms.map(({ fence }) => fence))].sort((a, b) => a - b);
      expect(terms.map(({ event, fence }) => [event, fence])).toEqual(
        fences.flatMap((fence) => ['leading', 'stepped down'].map((event) => [event, fence])),
      );
      expect(await newLocks({ store, prefix }).holder('x')).toBeUndefined();
    });
  },
  named('redis', 'postgres', 'dynamodb'),
);

describeStores(
  'losing a lock',
  (fixture) => {
    test.each(['refused', 'failing', 'silent'])('to a %s renewal does not crash a process', async (how) => {
      const prefix = uniquePrefix();
      const { proxy, description } = await proxied(fixture.description);
      const child = start('holder', description, { prefix, storeTimeoutMs: 60_000 });
      await child.event('holding');
      if (how === 'refused') await overwrite(await fixture.open(), storeName(prefix, 'l', 'x'), undefined);
      else if (how === 'failing') proxy.refuse();
      else proxy.silence();
      const { message } = await child.event('lost');
      expect(message).toContain(how === 'refused' ? 'no longer shows it' : 'not renewed in time');
      proxy.restore();
      child.send('close');
      expect(await child.exited).toEqual({ code: 0, signal: null });
    });
  },
  named('redis'),
);

describeStores(
  'a program',
  (fixture) => {
    test.each(['careless', 'closer'])(
      'exits by itself, and not before its calls settle: %s',
      async (role) => {
        const options = { prefix: uniquePrefix(), leaseMs: 600_000, waitMs: 60_000, storeTimeoutMs: 60_000 };
        const child = start(role, fixture.description, options);
        expect(await child.exited).toEqual({ code: 0, signal: null });
        expect(child.output()).toBe('finished\n');
      },
    );
  },
  named('in-process', 'redis', 'postgres', 'dynamodb'),
);
