import { startMemcached } from '../../test/support/memcached-server.ts';
import { startPostgres } from '../../test/support/postgres-server.ts';
import { startProxy } from '../../test/support/proxy.ts';
import { startCluster } from '../../test/support/redis-cluster.ts';
import { startRedis } from '../../test/support/redis-server.ts';

const addressOf = ({ host, port, nodes }) => (nodes ? { nodes: nodes.map(addressOf) } : { host, port });

const recipes = {
  redis: () => startRedis(),
  cluster: () => startCluster(),
  memcached: () => startMemcached({ args: ['-m', '1024'] }),
  postgres: () => startPostgres({ settings: { max_connections: 400, wal_level: 'replica' } }),
  dynamodb: async () => (await import('../../test/support/dynamo-server.ts')).startDynamo(),
  async distantRedis(start) {
    const proxy = await startProxy(await start('redis'));
    proxy.delay(2);
    return proxy;
  },
};

/** The servers of one suite. Each starts on loopback when it is first needed. */
export function createServers() {
  const started = new Map();
  function start(name) {
    if (!started.has(name)) started.set(name, recipes[name](start));
    return started.get(name);
  }
  async function running() {
    const outcomes = await Promise.allSettled(started.values());
    return outcomes.flatMap(({ value }) => value ?? []);
  }
  return {
    async addresses(names) {
      const addresses = {};
      for (const name of names) addresses[name] = addressOf(await start(name));
      return addresses;
    },
    async flushRedis() {
      const nodes = (await running()).flatMap((server) => server.primaries ?? server);
      await Promise.allSettled(nodes.map((node) => node.command?.('FLUSHALL')));
    },
    stop: async () => Promise.all((await running()).map((server) => server.stop())),
  };
}
