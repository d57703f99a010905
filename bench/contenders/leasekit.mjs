// The built package on each store. Options are the defaults, unless a contender or a row gives `options`.
import { clientNames } from '../../test/support/redis-clients.ts';
import { defaultRedisClient, dynamo, memcache, pgPool, ttlMs } from './clients.mjs';

export const built = (entry = 'index') => import(`../../dist/${entry}.js`);

const onRedis = (client, server) => ({
  needs: [server],
  connect: async ({ addresses }) => ({ connection: await defaultRedisClient(client, addresses[server]) }),
});

/** Each `connect` gives the `connection` or `store` option. */
export const stores = {
  ...Object.fromEntries(clientNames.map((client) => [client, onRedis(client, 'redis')])),
  ...Object.fromEntries(clientNames.map((client) => [`${client}-cluster`, onRedis(client, 'cluster')])),
  'in-process': { connect: async () => ({}) },
  'redis-without-push': {
    needs: ['redis'],
    async connect({ addresses }) {
      const store = (await built()).redisStore(await defaultRedisClient('node-redis', addresses.redis));
      return { store: Object.assign(store, { bus: undefined }) };
    },
  },
  memcached: {
    needs: ['memcached'],
    connect: async (settings) => ({
      store: (await built('memcached')).memcachedStore(await memcache(settings)),
    }),
  },
  postgres: {
    needs: ['postgres'],
    async connect(settings) {
      const { createTables, postgresStore } = await built('postgres');
      const pool = await pgPool(settings);
      await createTables(pool);
      return { store: postgresStore(pool) };
    },
  },
  dynamodb: {
    needs: ['dynamodb'],
    async connect(settings) {
      const { createTable, dynamoStore } = await built('dynamodb');
      const [client, table] = [await dynamo(settings), settings.prefix];
      await createTable(client, { table });
      // The emulator can take longer than the default second to work through a burst.
      return { store: dynamoStore(client, { table }), storeTimeoutMs: 10_000 };
    },
  },
};

/** Makes contenders from `adapt(package, options, settings)`, which gives what a workload calls. */
export const ours =
  (adapt) =>
  ({ store = 'node-redis', options, ...identity } = {}) => ({
    id: 'leasekit',
    label: 'leasekit',
    kind: 'ours',
    needs: stores[store].needs,
    ...identity,
    async open(settings) {
      const place = { ...(await stores[store].connect(settings)), prefix: settings.prefix };
      return adapt(await built(), { ...place, ...options, ...settings.options }, settings);
    },
  });

/** A `LeaseCache` already has the interface of caches.mjs. */
export const leaseCache = ours(({ LeaseCache }, options) => new LeaseCache({ ttlMs, ...options }));
