// Each opens as { acquire(name), release(what acquire gave) }.
import { randomUUID } from 'node:crypto';
import * as clients from './clients.mjs';
import { ours } from './leasekit.mjs';

const leaseMs = 10_000;
const waitMs = 30_000;
const retryMs = 10;
const release = (lock) => lock.release();

export const leasekitLocks = ours(({ Locks }, options) => {
  const locks = new Locks(options);
  return { acquire: (name) => locks.acquire(name), release };
});

export const redisSemaphore = {
  id: 'redis-semaphore',
  label: 'redis-semaphore',
  kind: 'library',
  needs: ['redis'],
  async open(settings) {
    const { Mutex } = await import('redis-semaphore');
    const client = await clients.ioredis(settings);
    const options = { lockTimeout: leaseMs, acquireTimeout: waitMs, retryInterval: retryMs };
    async function acquire(name) {
      const mutex = new Mutex(client, settings.prefix + name, options);
      await mutex.acquire();
      return mutex;
    }
    return { acquire, release };
  },
};

export const redlock = {
  id: 'redlock',
  label: 'redlock',
  kind: 'library',
  needs: ['redis'],
  async open(settings) {
    const { Redlock } = await import('@sesamecare-oss/redlock');
    const retries = { retryCount: waitMs / retryMs, retryDelay: retryMs, retryJitter: retryMs / 2 };
    const locks = new Redlock([await clients.ioredis(settings)], retries);
    return { acquire: (name) => locks.acquire([settings.prefix + name], leaseMs), release };
  },
};

const verrouStores = {
  async redis(settings) {
    const { redisStore } = await import('@verrou/core/drivers/redis');
    return redisStore({ connection: await clients.ioredis(settings) });
  },
  async postgres(settings) {
    const { knexStore } = await import('@verrou/core/drivers/knex');
    return knexStore({ connection: await clients.knex(settings), tableName: settings.prefix });
  },
  async dynamodb(settings) {
    const { dynamodbStore } = await import('@verrou/core/drivers/dynamodb');
    const { client } = await clients.dynamoWithTable(settings);
    return dynamodbStore({ connection: client, table: { name: settings.prefix } });
  },
};

export const verrou = (server) => ({
  id: 'verrou',
  label: 'verrou',
  kind: 'library',
  needs: [server],
  async open(settings) {
    const { LockFactory } = await import('@verrou/core');
    const store = (await verrouStores[server](settings)).factory();
    const factory = new LockFactory(store, { retry: { delay: retryMs, timeout: waitMs } });
    async function acquire(name) {
      const lock = factory.createLock(settings.prefix + name, leaseMs);
      if (!(await lock.acquire())) throw new Error(`Timed out on ${name}`);
      return lock;
    }
    return { acquire, release };
  },
});

/** The two statements that any lock needs: a conditional insert and the owner's delete. It never waits. */
const bare = (label, server, openTable) => ({
  id: 'bare',
  label,
  kind: 'bare',
  needs: [server],
  async open(settings) {
    const { insert, remove } = await openTable(settings);
    async function acquire(name) {
      const owner = randomUUID();
      await insert(name, owner);
      return [name, owner];
    }
    return { acquire, release: (lock) => remove(...lock) };
  },
});

export const barePostgresLock = bare('Bare pg', 'postgres', async (settings) => {
  const [pool, table] = [await clients.pgPool(settings), settings.prefix];
  await pool.query(`CREATE TABLE ${table} (key text PRIMARY KEY, owner text)`);
  return {
    insert: clients.prepared(pool, 'insert', `INSERT INTO ${table} VALUES ($1, $2)`),
    remove: clients.prepared(pool, 'remove', `DELETE FROM ${table} WHERE key = $1 AND owner = $2`),
  };
});

export const bareDynamoLock = bare('Bare SDK', 'dynamodb', async (settings) => {
  const { send } = await clients.dynamoWithTable(settings);
  return {
    insert: (name, owner) =>
      send('PutItem', {
        Item: { key: { S: name }, holder: { S: owner } },
        ConditionExpression: 'attribute_not_exists(holder)',
      }),
    remove: (name, owner) =>
      send('DeleteItem', {
        Key: { key: { S: name } },
        ConditionExpression: 'holder = :owner',
        ExpressionAttributeValues: { ':owner': { S: owner } },
      }),
  };
});
