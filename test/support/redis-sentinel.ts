import type { Certificate } from './certificates.ts';
import { host } from './ports.ts';
import { type Flavor, type RedisServer, startRedis, untilReplicating } from './redis-server.ts';
import { startGroup } from './server-process.ts';
import { until } from './until.ts';

const name = 'main';

export interface RedisSentinelSet {
  /** The name under which the sentinels know the primary. */
  name: string;
  sentinels: RedisServer[];
  /** Roles at start-up. */
  primary: RedisServer;
  replica: RedisServer;
  /** The node that the first sentinel now names as primary. */
  currentPrimary(): Promise<RedisServer>;
  /** Forces a failover and gives the new primary. */
  failover(): Promise<RedisServer>;
  stop(): Promise<void>;
}

export interface SentinelOptions {
  flavor?: Flavor;
  /** How many sentinels watch. Default 3. */
  sentinels?: number;
  /** Extra arguments for the primary and the replica. */
  args?: string[];
  tls?: Certificate;
}

/** A primary, a replica and sentinels that call a node down after one silent second. */
export function startSentinel(options: SentinelOptions = {}): Promise<RedisSentinelSet> {
  const { flavor, sentinels: count = 3, args, tls } = options;
  return startGroup(async (track) => {
    const primary = await track(startRedis({ flavor, tls, args }));
    const replica = await track(
      startRedis({ flavor, tls, args, config: [`replicaof ${host} ${primary.port}`] }),
    );
    await untilReplicating(replica);

    const config = [
      `sentinel monitor ${name} ${host} ${primary.port} ${Math.floor(count / 2) + 1}`,
      `sentinel known-replica ${name} ${host} ${replica.port}`,
      `sentinel down-after-milliseconds ${name} 1000`,
      `sentinel failover-timeout ${name} 3000`,
    ];
    const sentinels = await Promise.all(
      Array.from({ length: count }, () => track(startRedis({ flavor, tls, config, args: ['--sentinel'] }))),
    );
    await Promise.all(
      sentinels.map(async (sentinel) => {
        // Sentinels find each other, and changed roles, on timers of 2 s and 10 s.
        await sentinel.command('SENTINEL', 'DEBUG', 'publish-period', 200, 'info-period', 500);
        await until('the sentinels to meet', async () => {
          return (await sentinel.command<unknown[]>('SENTINEL', 'SENTINELS', name)).length === count - 1;
        });
      }),
    );

    async function currentPrimary() {
      const [, port] = await sentinels[0].command<string[]>('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', name);
      return Number(port) === primary.port ? primary : replica;
    }
    async function failover() {
      const next = (await currentPrimary()) === primary ? replica : primary;
      await until('a replica fit for promotion', () => sentinels[0].command('SENTINEL', 'FAILOVER', name));
      await until('the failover', async () => (await currentPrimary()) === next);
      return next;
    }
    return { name, sentinels, primary, replica, currentPrimary, failover };
  });
}
