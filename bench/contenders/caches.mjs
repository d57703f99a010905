// The other caches. Each opens as { get(key, load, { tags }?), invalidate(key) }.
import * as clients from './clients.mjs';

const { ttlMs } = clients;
const memoryEntries = 100_000;

function cacheAside({ get, set, remove }, { parse, stringify } = JSON) {
  return {
    async get(key, load) {
      const found = await get(key);
      if (found !== undefined && found !== null) return parse(found);
      const value = await load();
      await set(key, stringify(value));
      return value;
    },
    invalidate: remove,
  };
}

/** Opens a bare client's { get, set, remove } for text, as hand-written cache-aside. */
const bare = (label, server, openText) => ({
  id: 'bare',
  label,
  kind: 'bare',
  needs: [server],
  open: async (settings) => cacheAside(await openText(settings)),
});

async function redisText(settings) {
  const client = await clients.nodeRedis(settings);
  const prefix = `${settings.prefix}:`;
  const expiry = { expiration: { type: 'PX', value: ttlMs } };
  return {
    get: (key) => client.get(prefix + key),
    set: (key, text) => client.set(prefix + key, text, expiry),
    remove: (key) => client.del(prefix + key),
  };
}

export const bareRedis = bare('Bare node-redis', 'redis', redisText);

export const bareMemcached = bare('Bare memcache', 'memcached', async (settings) => {
  const client = await clients.memcache(settings);
  const prefix = `${settings.prefix}:`;
  return {
    get: (key) => client.get(prefix + key),
    set: (key, text) => client.set(prefix + key, text, ttlMs / 1000),
    remove: (key) => client.delete(prefix + key),
  };
});

export const barePostgres = bare('Bare pg', 'postgres', async (settings) => {
  const [pool, table] = [await clients.pgPool(settings), settings.prefix];
  await pool.query(`CREATE UNLOGGED TABLE ${table} (key text PRIMARY KEY, value text, expires timestamptz)`);
  return {
    get: clients.prepared(pool, 'get', `SELECT value FROM ${table} WHERE key = $1 AND expires > now()`),
    set: clients.prepared(
      pool,
      'set',
      `INSERT INTO ${table} VALUES ($1, $2, now() + interval '${ttlMs} ms')
       ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires = excluded.expires`,
    ),
    remove: clients.prepared(pool, 'remove', `DELETE FROM ${table} WHERE key = $1`),
  };
});

export const bareDynamo = bare('Bare SDK', 'dynamodb', async (settings) => {
  const { send } = await clients.dynamoWithTable(settings);
  return {
    get: async (key) => (await send('GetItem', { Key: { key: { S: key } } })).Item?.value.S,
    set: (key, text) => send('PutItem', { Item: { key: { S: key }, value: { S: text } } }),
    remove: (key) => send('DeleteItem', { Key: { key: { S: key } } }),
  };
});

export const bareLru = {
  id: 'bare',
  label: 'Bare lru-cache',
  kind: 'bare',
  async open() {
    const { LRUCache } = await import('lru-cache');
    const lru = new LRUCache({ max: memoryEntries, ttl: ttlMs });
    async function fill(key, load) {
      const value = await load();
      lru.set(key, value);
      return value;
    }
    return {
      get: async (key, load) => lru.get(key) ?? fill(key, load),
      invalidate: (key) => lru.delete(key),
    };
  },
};

const bentoDrivers = {
  async redis(settings) {
    const { redisDriver } = await import('bentocache/drivers/redis');
    return redisDriver({ connection: await clients.ioredis(settings) });
  },
  async postgres(settings) {
    const { knexDriver } = await import('bentocache/drivers/knex');
    return knexDriver({ connection: await clients.knex(settings), tableName: settings.prefix });
  },
  async dynamodb(settings) {
    const { dynamoDbDriver } = await import('bentocache/drivers/dynamodb');
    const { client } = await clients.dynamoWithTable(settings);
    return dynamoDbDriver({ client, table: { name: settings.prefix } });
  },
};

export const bentoCache = ({ server = 'redis', memory } = {}) => ({
  id: 'bentocache',
  label: 'BentoCache',
  kind: 'library',
  needs: [server],
  async open(settings) {
    const { BentoCache, bentostore } = await import('bentocache');
    const store = bentostore().useL2Layer(await bentoDrivers[server](settings));
    if (memory) {
      const { memoryDriver } = await import('bentocache/drivers/memory');
      const { redisBusDriver } = await import('bentocache/drivers/redis');
      // Without serialising it is faster, but throws on a value that another process has cached.
      store.useL1Layer(memoryDriver({ maxItems: memoryEntries, serialize: !settings.fromMemory }));
      store.useBus(
        redisBusDriver({ connection: { ...settings.addresses.redis, enableAutoPipelining: true } }),
      );
    }
    const { prefix } = settings;
    const cache = new BentoCache({ default: prefix, prefix, ttl: ttlMs, stores: { [prefix]: store } }).use();
    return {
      get: (key, factory, options) =>
        cache.getOrSet(options ? { key, factory, tags: options.tags } : { key, factory }),
      invalidate: (key) => cache.delete({ key }),
    };
  },
});

export const cacheManager = ({ memory } = {}) => ({
  id: 'cache-manager',
  label: 'cache-manager',
  kind: 'library',
  needs: ['redis'],
  async open(settings) {
    const { createCache } = await import('cache-manager');
    const { createKeyv, Keyv } = await import('@keyv/redis');
    const stores = [createKeyv(await clients.nodeRedis(settings), { namespace: settings.prefix })];
    const unserialized = { serialize: undefined, deserialize: undefined };
    if (memory) stores.unshift(Object.assign(new Keyv({ useKeyPrefix: false }), unserialized));
    const cache = createCache({ stores, ttl: ttlMs });
    return { get: (key, load) => cache.wrap(key, load), invalidate: (key) => cache.del(key) };
  },
});

export const cachified = ({ memory } = {}) => ({
  id: 'cachified',
  label: 'cachified',
  kind: 'library',
  needs: ['redis'],
  async open(settings) {
    const { cachified } = await import('@epic-web/cachified');
    const { LRUCache } = await import('lru-cache');
    const { get, set, remove } = await redisText(settings);
    const cache = memory
      ? new LRUCache({ max: memoryEntries })
      : {
          get: async (key) => JSON.parse(await get(key)),
          set: (key, entry) => set(key, JSON.stringify(entry)),
          delete: remove,
        };
    return {
      get: (key, getFreshValue) => cachified({ key, cache, getFreshValue, ttl: ttlMs }),
      invalidate: (key) => cache.delete(key),
    };
  },
});

const keyvAdapters = {
  async memcached({ addresses: { memcached } }) {
    const { default: KeyvMemcache } = await import('@keyv/memcache');
    return new KeyvMemcache(`${memcached.host}:${memcached.port}`, { timeout: 5 });
  },
  async postgres(settings) {
    const { default: KeyvPostgres } = await import('@keyv/postgres');
    const { host, port, user, database, ...pool } = clients.postgresConfig(settings);
    const uri = `postgresql://${user}@${host}:${port}/${database}`;
    return new KeyvPostgres({ uri, table: settings.prefix, useUnloggedTable: true, ...pool });
  },
};

export const keyv = (server) => ({
  id: 'keyv',
  label: 'Keyv',
  kind: 'library',
  needs: [server],
  async open(settings) {
    const { Keyv } = await import('keyv');
    const store = new Keyv({
      store: await keyvAdapters[server](settings),
      namespace: settings.prefix,
      ttl: ttlMs,
    });
    const same = (value) => value;
    return cacheAside(
      {
        get: (key) => store.get(key),
        set: (key, value) => store.set(key, value),
        remove: (key) => store.delete(key),
      },
      { parse: same, stringify: same },
    );
  },
});
