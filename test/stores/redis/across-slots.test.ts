import { describe, expect, onTestFinished, test } from 'vitest';
import { slotOf } from '../../../src/stores/redis/slots.ts';
import { clientNames } from '../../support/redis-clients.ts';
import { startCluster } from '../../support/redis-cluster.ts';
import { flavors } from '../../support/redis-server.ts';
import { uniquePrefix } from '../../support/stores.ts';
import { until } from '../../support/until.ts';
import { failOver } from './fail-over.ts';
import { dataOf, draft, numbered, open, put, remove, useServer, withoutGlide } from './setups.ts';
import { beginSlotMove } from './slot-move.ts';

const add = (name, data) => ({ name, expected: '', draft: draft(data) });
const wroteOf = (results) => results.map((result) => (result instanceof Error ? result : result.wrote));

async function scriptsRun(nodes, work) {
  await Promise.all(nodes.map((node) => node.command('CONFIG', 'RESETSTAT')));
  await work();
  const stats = await Promise.all(nodes.map((node) => node.command('INFO', 'commandstats')));
  return stats.reduce((sum, text) => sum + Number(/evalsha:calls=(\d+)/.exec(text)?.[1] ?? 0), 0);
}

/** A store that has learned which slots share a node. */
async function openWarm(name, cluster, options = {}) {
  const { store } = await open(name, cluster, options);
  const names = numbered(uniquePrefix(), 60);
  await until(
    'a script for each node',
    async () => (await scriptsRun(cluster.nodes, () => store.read(names))) === 3,
  );
  return store;
}

describe.each(flavors)('%s', (flavor) => {
  describe('with replicas', () => {
    const cluster = useServer(() =>
      startCluster({ flavor, replicas: 1, args: ['--cluster-node-timeout', '30000'] }),
    );

    test.each(clientNames)(
      '%s sends each primary one script, whose writes reach the replicas',
      async (name) => {
        const keyPrefix = name === 'glide' ? undefined : 'app:';
        const store = await openWarm(name, cluster(), { keyPrefix });
        const prefix = uniquePrefix();
        const names = numbered(prefix, 128);
        const { nodes, replicas } = cluster();
        const onReplicas = async () =>
          (
            await Promise.all(replicas.map((node) => node.command('KEYS', `${keyPrefix ?? ''}${prefix}*`)))
          ).flat();
        expect(await scriptsRun(nodes, () => store.swap(names.map((key) => put(key, key))))).toBe(3);
        expect(dataOf(await store.read(names, draft('lease')))).toEqual(names);
        await expect.poll(onReplicas).toHaveLength(128);
        expect(await scriptsRun(nodes, () => store.swap(names.map(remove)))).toBe(3);
        await expect.poll(onReplicas).toHaveLength(0);
      },
    );

    test.each(clientNames)('%s leaves a primary that has been demoted', async (name) => {
      const store = await openWarm(name, cluster());
      const names = numbered(uniquePrefix(), 60);
      await store.swap(names.map((key) => put(key, 'old')));
      await failOver(cluster());
      expect(wroteOf(await store.swap(names.map(remove)))).toEqual(names.map(() => true));
      expect(dataOf(await store.read(names))).toEqual(names.map(() => undefined));
    });
  });

  describe('without replicas', () => {
    const cluster = useServer(() => startCluster({ flavor }));
    const usedSlots = new Set();

    /** Names in slots of the first shard that no other test has moved. */
    function namesOnFirstShard(count) {
      const isNew = (slot) => slot < 5461 && !usedSlots.has(slot) && usedSlots.add(slot);
      const names = [];
      for (const name of numbered(uniquePrefix(), 100))
        if (names.length < count && isNew(slotOf(name))) names.push(name);
      return names;
    }

    function beginMoving(names) {
      const [from, to] = cluster().primaries;
      return beginSlotMove(from, to, names.map(slotOf));
    }

    // Had the script followed its first key, the second would have looked absent, and a lock been granted twice.
    test.each(clientNames)('%s finds every record while slots move, and afterwards', async (name) => {
      const names = namesOnFirstShard(4);
      const [moved, staying, absent, settled] = names;
      const [first, second, third] = [
        await openWarm(name, cluster()),
        await openWarm(name, cluster()),
        await openWarm(name, cluster()),
      ];
      await first.swap([moved, staying, settled].map((key) => put(key, 'held')));
      const { move, finish } = await beginMoving([moved, staying, absent]);
      await move(moved);
      const bids = await first.swap(names.map((key) => add(key, 'bid')));
      expect(dataOf(bids)).toEqual(['held', 'held', 'bid', 'held']);

      await finish();
      expect(dataOf(await second.read(names, draft('lease')))).toEqual(['held', 'held', 'bid', 'held']);
      expect(wroteOf(await third.swap(names.map(remove)))).toEqual([true, true, true, true]);
      for (const node of cluster().nodes)
        for (const key of names) expect(await node.command('KEYS', key)).toEqual([]);
    });

    test.each(withoutGlide)(
      '%s reaches one moving slot of many keys without waiting to retry',
      async (name) => {
        const keyPrefix = `{${namesOnFirstShard(1)[0]}}:`;
        const { store } = await open(name, cluster(), {
          keyPrefix,
          clientOptions: { retryDelayOnTryAgain: 600_000 },
        });
        await store.swap(['moved', 'staying'].map((key) => put(key, 'held')));
        const { move, finish } = await beginMoving([keyPrefix]);
        await move(`${keyPrefix}moved`);
        for (const names of [
          ['moved', 'staying'],
          ['moved', 'new'],
          ['staying', 'newer'],
        ]) {
          const expected = names.map((key) => (key.startsWith('new') ? 'lease' : 'held'));
          expect(dataOf(await store.read(names, draft('lease')))).toEqual(expected);
        }
        await finish();
      },
    );

    // Such a node refuses a key that it lacks, so a record that it deleted to make room could not be put back.
    test.each([1, 3])('a full node replaces %i records whose slots are moving', async (count) => {
      const names = namesOnFirstShard(count);
      const store = await openWarm('ioredis', cluster());
      const held = await store.swap(names.map((key) => put(key, 'held')));
      const { finish } = await beginMoving(names);
      const [full] = cluster().primaries;
      await full.command('CONFIG', 'SET', 'maxmemory', 1);
      onTestFinished(async () => {
        await full.command('CONFIG', 'SET', 'maxmemory', 0);
        await finish();
      });

      const renewals = names.map((name, i) => ({ name, expected: held[i].stamp, draft: draft('renewed') }));
      expect(wroteOf(await store.swap(renewals))).toEqual(names.map(() => true));
      expect(dataOf(await store.read(names))).toEqual(names.map(() => 'renewed'));
    });

    test('a script that stops half way is taken up again, and knows its own writes', async () => {
      const username = uniquePrefix('user');
      const prefix = uniquePrefix();
      const [writable, readOnly] = ['a', 'b'].map((kind) =>
        numbered(prefix + kind, 100).find((key) => slotOf(key) > 11_000),
      );
      for (const node of cluster().nodes)
        await node.command(
          'ACL',
          'SETUSER',
          username,
          'on',
          '>secret',
          '+@all',
          '%R~*',
          `~${writable}`,
          '~warm*',
        );
      const { store } = await open('ioredis', cluster(), { username, password: 'secret' });
      await until('a script for each node', async () => {
        return (await scriptsRun(cluster().nodes, () => store.read(numbered('warm', 60)))) === 3;
      });
      const [own, denied] = await store.swap([add(writable, 'bid'), add(readOnly, 'bid')]);
      expect([own.data, own.wrote]).toEqual(['bid', true]);
      expect(denied.message).toMatch(/NOPERM/);
    });

    test.each([
      ['crossSlotScripts: false', { crossSlotScripts: false }, '+@all'],
      ['a user who may not list the nodes', {}, '-cluster|nodes'],
    ])('%s gets a script for each slot', async (_what, storeOptions, rule) => {
      const username = uniquePrefix('user');
      for (const node of cluster().nodes)
        await node.command('ACL', 'SETUSER', username, 'on', '>secret', '~*', '+@all', rule);
      const { store } = await open('ioredis', cluster(), { username, password: 'secret' }, storeOptions);
      const names = numbered(uniquePrefix(), 60);
      await store.swap(names.map((key) => put(key, key)));
      expect(dataOf(await store.read(names))).toEqual(names);
      const slots = new Set(names.map(slotOf)).size;
      expect(await scriptsRun(cluster().nodes, () => store.read(names))).toBeGreaterThanOrEqual(slots);
    });
  });
});
