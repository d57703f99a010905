import { describe, expect, onTestFinished, test } from 'vitest';
import { slotOf } from '../../../src/stores/redis/slots.ts';
import { clientNames } from '../../support/redis-clients.ts';
import { startCluster } from '../../support/redis-cluster.ts';
import { uniquePrefix } from '../../support/stores.ts';
import { failOver } from './fail-over.ts';
import {
  dataOf,
  draft,
  numbered,
  open,
  put,
  remove,
  scanAll,
  started,
  useServer,
  withoutGlide,
} from './setups.ts';
import { beginSlotMove } from './slot-move.ts';

const replicaReads = {
  ioredis: { scaleReads: 'slave' },
  iovalkey: { scaleReads: 'slave' },
  'node-redis': { useReplicas: true },
  glide: { readFrom: 'preferReplica' },
};

describe('a cluster with replicas', () => {
  const cluster = useServer(() => startCluster({ replicas: 1, args: ['--cluster-node-timeout', '30000'] }));

  test.each(clientNames)('%s uses every primary, and no replica even if it prefers them', async (name) => {
    const { store } = await open(name, cluster(), { clientOptions: replicaReads[name] });
    const prefix = uniquePrefix();
    const names = numbered(prefix, 2560).sort();
    const batches = Array.from({ length: 20 }, (_, i) => names.slice(i * 128, (i + 1) * 128));
    const created = await Promise.all(batches.map((batch) => store.read(batch, draft('value'))));
    expect(new Set(dataOf(created.flat()))).toEqual(new Set(['value']));
    expect(new Set(dataOf(await store.read(batches[0])))).toEqual(new Set(['value']));
    expect(await scanAll(store, prefix)).toEqual(names);
    for (const node of cluster().primaries) {
      expect((await node.command('KEYS', `${prefix}*`)).length).toBeGreaterThan(500);
    }
  });
});

describe.each(clientNames)('%s, reading from replicas, after a failover and back', (name) => {
  const cluster = useServer(() => startCluster({ replicas: 1, args: ['--cluster-node-timeout', '30000'] }));

  test('swaps, reads and scans on the new primary', async () => {
    const options = { clientOptions: replicaReads[name] };
    const prefix = uniquePrefix();
    const key = numbered(prefix, 100).find((each) => slotOf(each) < 5461);
    const [{ store }, { store: trusting }, { store: scanner }] = [
      await open(name, cluster(), options),
      await open(name, cluster(), options, { restartProtection: false }),
      await open(name, cluster(), options),
    ];
    for (let round = 0; round < 2; round++) {
      const demoted = await failOver(cluster());
      expect((await trusting.swap([put(key, 'first')]))[0]).toMatchObject({ wrote: true });
      expect((await store.swap([put(key, 'second')]))[0]).toMatchObject({ wrote: true });
      expect(dataOf(await store.read([key]))).toEqual(['second']);
      // A replica may lag, so its keys would not do.
      await demoted.command('ACL', 'SETUSER', 'default', '-scan');
      expect(await scanAll(scanner, prefix)).toEqual([key]);
      await demoted.command('ACL', 'SETUSER', 'default', '+scan');
    }
  });
});

describe('a cluster', () => {
  const cluster = useServer(() => startCluster());
  const onFirstShard = (key) => slotOf(key) < 5461;

  test.each(clientNames)('%s fails only the names of a shard that fails', async (name) => {
    const { store } = await open(name, cluster());
    const names = numbered(uniquePrefix(), 60);
    const [first] = cluster().primaries;
    await first.command('CONFIG', 'SET', 'min-replicas-to-write', '1');
    onTestFinished(() => first.command('CONFIG', 'SET', 'min-replicas-to-write', '0'));
    const results = await store.swap(names.map((key) => put(key, 'value')));
    expect(results.map((result) => result instanceof Error)).toEqual(names.map(onFirstShard));
  });

  test.each(withoutGlide)('%s follows a slot as it moves, and refuses to scan meanwhile', async (name) => {
    const keyPrefix = `{${numbered(uniquePrefix(), 60).find(onFirstShard)}}`;
    const slot = slotOf(keyPrefix);
    const { store } = await open(name, cluster(), { keyPrefix });
    await store.swap([put('moved', 'a'), put('staying', 'b')]);
    const [from, to] = cluster().primaries;
    const { move, finish } = await beginSlotMove(from, to, [slot]);
    await move(`${keyPrefix}moved`);
    await expect(scanAll(store, '')).rejects.toThrow(/slots are moving/);
    if (name === 'node-redis') expect(dataOf(await store.read(['moved', 'staying']))).toEqual(['a', 'b']);
    expect(dataOf(await store.read(['moved']))).toEqual(['a']);

    await finish();
    const seen = await store.read(['moved', 'staying']);
    expect(seen.map(({ data, inherited }) => [data, inherited])).toEqual([
      ['a', true],
      ['b', true],
    ]);
    expect(await scanAll(store, '')).toEqual(['moved', 'staying']);
  });
});

test('a scan gives up while the nodes disagree on the layout', async () => {
  const cluster = await started(startCluster({ args: ['--cluster-require-full-coverage', 'no'] }));
  const { store } = await open('ioredis', cluster);
  await store.read(['connected']);
  const [first, second] = cluster.primaries;
  await first.command('CLUSTER', 'FORGET', await second.command('CLUSTER', 'MYID'));
  const prefix = numbered('p', 60).find((name) => slotOf(name) > 10_923);
  await expect(scanAll(store, prefix)).rejects.toThrow(/slots are moving/);
});

describe('one node in cluster mode', () => {
  const cluster = useServer(() => startCluster({ primaries: 1 }));

  test.each(clientNames)('serves a plain %s client', async (name) => {
    const [node] = cluster().primaries;
    const prefix = uniquePrefix();
    const names = numbered(prefix, 30).sort();
    const { store: reader } = await open(name, node);
    const both = await Promise.all([reader.read(names, draft('value')), reader.read(names, draft('value'))]);
    expect(new Set(dataOf(both.flat()))).toEqual(new Set(['value']));
    expect(await scanAll(reader, prefix)).toEqual(names);
    const { store: writer } = await open(name, node);
    expect((await writer.swap([remove(names[0])], 'group'))[0].wrote).toBe(true);
    await writer.swap(names.map(remove), 'group');
    expect(await scanAll(reader, prefix)).toEqual([]);
  });
});
