import type { Certificate } from './certificates.ts';
import { host } from './ports.ts';
import { type Flavor, type RedisServer, startRedis, untilReplicating } from './redis-server.ts';
import { startGroup } from './server-process.ts';
import { until } from './until.ts';

const slotCount = 16_384;

export interface RedisCluster {
  /** The primaries, then the replicas. */
  nodes: RedisServer[];
  /** Roles at start-up. Replica `i` follows primary `i % primaries.length`. */
  primaries: RedisServer[];
  replicas: RedisServer[];
  stop(): Promise<void>;
}

export interface ClusterOptions {
  flavor?: Flavor;
  primaries?: number;
  /** Replicas of each primary. */
  replicas?: number;
  args?: string[];
  tls?: Certificate;
}

function untilAll(what: string, nodes: RedisServer[], check: (node: RedisServer) => Promise<boolean>) {
  return Promise.all(nodes.map((node) => until(what, () => check(node))));
}

async function follow(replica: RedisServer, primary: RedisServer) {
  const id = await primary.command<string>('CLUSTER', 'MYID');
  await until('a replica to meet its primary', () => replica.command('CLUSTER', 'REPLICATE', id));
  await untilReplicating(replica);
}

/** Takes a little over two seconds: a new primary refuses writes for that long. */
export function startCluster(options: ClusterOptions = {}): Promise<RedisCluster> {
  const { flavor, primaries: shards = 3, replicas: copies = 0, args, tls } = options;
  return startGroup(async (track) => {
    // Without replicas nothing can fail over, and a short time-out would only trip on a busy machine.
    const timeout = `cluster-node-timeout ${copies > 0 ? 2000 : 15_000}`;
    const config = [timeout, `cluster-announce-ip ${host}`, 'cluster-replica-validity-factor 0'];
    const startNode = () => track(startRedis({ flavor, args, tls, config, clustered: true }));
    const nodes = await Promise.all(Array.from({ length: shards * (1 + copies) }, startNode));
    const primaries = nodes.slice(0, shards);
    const replicas = nodes.slice(shards);

    const firstSlot = (shard: number) => Math.floor((shard * slotCount) / shards);
    for (const [i, node] of primaries.entries()) {
      await node.command('CLUSTER', 'ADDSLOTSRANGE', firstSlot(i), firstSlot(i + 1) - 1);
      await node.command('CLUSTER', 'SET-CONFIG-EPOCH', i + 1);
    }
    // Introducing every pair is quicker than waiting for gossip.
    for (const [i, node] of nodes.entries()) {
      const [, busPort] = await node.command<string[]>('CONFIG', 'GET', 'cluster-port');
      for (const other of nodes.slice(0, i)) await other.command('CLUSTER', 'MEET', host, node.port, busPort);
    }
    await Promise.all(replicas.map((replica, i) => follow(replica, primaries[i % shards])));
    await untilAll('the cluster to form', nodes, async (node) => {
      const slots = await node.command<unknown[][]>('CLUSTER', 'SLOTS');
      const info = await node.command<string>('CLUSTER', 'INFO');
      return info.includes('cluster_state:ok') && slots.every((range) => range.length === 3 + copies);
    });
    return { nodes, primaries, replicas };
  });
}
