import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beginSlotMove } from '../../stores/redis/slot-move.ts';
import type { Address } from '../../support/ports.ts';
import { startProxy } from '../../support/proxy.ts';
import { startCluster } from '../../support/redis-cluster.ts';
import { startSentinel } from '../../support/redis-sentinel.ts';
import { type Flavor, isPrimary, type RedisServer, startRedis } from '../../support/redis-server.ts';
import { until } from '../../support/until.ts';
import { LOGIN } from '../worker/connect.ts';
import { ACL, crashAheadOf, infoOf, onAll, redisFaults, replicasInStep, withRole } from './redis-faults.ts';
import type { Scene, Site } from './site.ts';

/** Outside the failover fault no node is given up on, so a busy machine cannot make two primaries. */
const PATIENT_MS = 60_000;
const SLOTS_MOVED = 24;

export const addressOf = ({ host, port }: Address): Address => ({ host, port });

/** Adds the workers' user, and writes the configuration so that it outlives a restart. */
async function admitWorkers(nodes: RedisServer[]): Promise<void> {
  await onAll(nodes, 'ACL', 'SETUSER', LOGIN.username, 'on', `>${LOGIN.password}`, ...ACL);
  await onAll(nodes, 'CONFIG', 'REWRITE');
}

export async function singleSite(flavor: Flavor): Promise<Site> {
  const node = await startRedis({ flavor });
  await admitWorkers([node]);
  const proxy = await startProxy(node);
  const faults = redisFaults({ all: [node], serving: async () => {} });
  return { access: { target: addressOf(proxy) }, proxies: [proxy], faults, stop: node.stop };
}

export async function sentinelSite(flavor: Flavor): Promise<Site> {
  const set = await startSentinel({ flavor });
  const { name, sentinels } = set;
  const all = [set.primary, set.replica];
  await admitWorkers(all);
  const proxies = await Promise.all(all.map(startProxy));
  const giveUpAfter = (ms: number) =>
    onAll(sentinels, 'SENTINEL', 'SET', name, 'down-after-milliseconds', ms);
  await giveUpAfter(PATIENT_MS);

  async function failover(scene: Scene) {
    const primary = await set.currentPrimary();
    const replica = all.find((node) => node !== primary);
    await crashAheadOf(primary, replica, scene);
    await giveUpAfter(700);
    await until('the sentinels to name the replica', async () => {
      const named = await onAll(sentinels, 'SENTINEL', 'GET-MASTER-ADDR-BY-NAME', name);
      return named.every(([, port]) => Number(port) === replica.port);
    });
    await giveUpAfter(PATIENT_MS);
    return async () => {
      appendFileSync(join(primary.dir, 'server.conf'), `\nreplicaof ${replica.host} ${replica.port}\n`);
      await primary.restart();
      await replicasInStep(all);
    };
  }
  const proxyOf = Object.fromEntries(
    all.map(({ host, port }, i) => [`${host}:${port}`, addressOf(proxies[i])]),
  );
  return {
    access: { target: { name, sentinels: sentinels.map(addressOf) }, proxyOf },
    proxies,
    faults: { ...redisFaults({ all, serving: async () => {} }), failover },
    stop: set.stop,
  };
}

export async function clusterSite(flavor: Flavor): Promise<Site> {
  const { nodes: all, stop } = await startCluster({ flavor, replicas: 1 });
  const proxies = await Promise.all(all.map(startProxy));
  const portOf = (node: RedisServer) => proxies[all.indexOf(node)].port;
  const giveUpAfter = (nodes: RedisServer[], ms: number) =>
    onAll(nodes, 'CONFIG', 'SET', 'cluster-node-timeout', ms);
  // Each node announces its proxy, so every client is led there.
  await Promise.all(all.map((node) => node.command('CONFIG', 'SET', 'cluster-announce-port', portOf(node))));

  const serving = (alive: RedisServer[]) =>
    until('the cluster to agree on living primaries', async () => {
      const ports = (await withRole(alive, 'primary')).map(portOf);
      const maps = (await onAll(alive, 'CLUSTER', 'SLOTS')) as [number, number, [string, number]][][];
      const states = (await onAll(alive, 'CLUSTER', 'INFO')) as string[];
      const agreed = maps.flat().every(([, , [, port]]) => ports.includes(port));
      return agreed && states.every((state) => state.includes('cluster_state:ok'));
    });
  await serving(all);
  await until('the replicas to follow the announced ports', async () => {
    const followed = await Promise.all((await withRole(all, 'replica')).map(primaryOf));
    return followed.every(Boolean);
  });
  await replicasInStep(all);
  await giveUpAfter(all, PATIENT_MS);
  await admitWorkers(all);

  async function primaryOf(replica: RedisServer) {
    const port = Number(await infoOf(replica, 'master_port'));
    return all.find((node) => portOf(node) === port);
  }

  async function failover(scene: Scene) {
    const replica = scene.random.pick(await withRole(all, 'replica'));
    const primary = await primaryOf(replica);
    const alive = all.filter((node) => node !== primary);
    await crashAheadOf(primary, replica, scene);
    await giveUpAfter(alive, 1000);
    await until('the replica to be elected', () => isPrimary(replica));
    await serving(alive);
    return async () => {
      await primary.restart();
      await until('the old primary to step down', async () => !(await isPrimary(primary)));
      await serving(all);
      await giveUpAfter(alive, PATIENT_MS);
      await replicasInStep(all);
    };
  }
  return {
    access: { target: { nodes: proxies.map(addressOf) } },
    proxies,
    faults: { ...redisFaults({ all, serving }), failover, reshard: (scene) => reshard(all, scene) },
    stop,
  };
}

/** Moves the slots of a primary's member lists, its locks and some of its values, one key at a time. */
async function reshard(all: RedisServer[], { random }: Scene): Promise<void> {
  const primaries = await withRole(all, 'primary');
  const from = random.pick(primaries);
  const to = random.pick(primaries.filter((node) => node !== from));
  const keys = (await from.command<string[]>('KEYS', '*')).filter((key) => !key.includes('probe'));
  const rare = keys.filter((key) => !key.includes(':c#'));
  const moved = [...rare, ...keys.filter((key) => /#k\d$/.test(key)), ...keys].slice(0, SLOTS_MOVED);
  const slots = new Set(
    await Promise.all(moved.map((key) => from.command<number>('CLUSTER', 'KEYSLOT', key))),
  );
  // During another fault a full target refuses keys, and Valkey refuses SETSLOT without its replicas.
  const insist = (node: RedisServer, name: string, ...args: (string | number)[]) =>
    until(`${name} to be accepted`, () => node.command(name, ...args));
  await Promise.all(
    [...slots].map(async (slot, index) => {
      await sleep(30 * index);
      const { moveRest, handOver } = await beginSlotMove(from, to, [slot], insist);
      await sleep(100);
      await moveRest();
      await sleep(100);
      await handOver(primaries);
    }),
  );
}
