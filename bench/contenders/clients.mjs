// Connections to the benchmark's own servers. Each library is imported on use, so a process loads only its own.
import { once } from 'node:events';
import { connect } from '../../test/support/redis-clients.ts';

export const ttlMs = 600_000;
const postgresLogin = { user: 'postgres', database: 'postgres' };
const defaultPoolSize = 10;

/** A client on its default settings, as leasekit gets it. */
export const defaultRedisClient = async (name, address) => (await connect(name, address)).client;

/** It pipelines by itself. Its default time-out costs a timer for each command, so peers go without. */
export async function nodeRedis({ addresses }) {
  const clientOptions = { commandOptions: { timeout: undefined } };
  return (await connect('node-redis', addresses.redis, { clientOptions })).client;
}

/** Auto-pipelining holds each command until the next turn of the loop, which only slows a lone caller. */
export async function ioredis({ addresses, inFlight }) {
  const { Cluster, Redis } = await import('ioredis');
  const { redis } = addresses;
  const options = { enableAutoPipelining: inFlight !== 1 };
  const client = redis.nodes ? new Cluster(redis.nodes, options) : new Redis({ ...redis, ...options });
  await once(client, 'ready');
  return client;
}

export async function memcache({ addresses: { memcached } }) {
  const { Memcache } = await import('memcache');
  const client = new Memcache({ nodes: [`${memcached.host}:${memcached.port}`] });
  await client.connect();
  return client;
}

export const postgresConfig = ({ addresses }, max = defaultPoolSize) => ({
  ...addresses.postgres,
  ...postgresLogin,
  max,
  idleTimeoutMillis: 0,
});

export async function pgPool(settings, max) {
  const { default: pg } = await import('pg');
  return new pg.Pool(postgresConfig(settings, max));
}

/** A prepared statement, as a function that gives the first row's `value`. */
export const prepared =
  (pool, name, text) =>
  async (...values) =>
    (await pool.query({ name, text, values })).rows[0]?.value;

export async function knex({ addresses }) {
  const { default: create } = await import('knex');
  const connection = { ...addresses.postgres, ...postgresLogin };
  return create({ client: 'pg', connection, pool: { min: defaultPoolSize, max: defaultPoolSize } });
}

/** What this process has sent to DynamoDB, retries included. */
export const dynamoTraffic = { requests: 0 };

export async function dynamo({ addresses }) {
  const { dynamoClient } = await import('../../test/support/dynamo-server.ts');
  const client = dynamoClient(addresses.dynamodb);
  const counting = (next) => (request) => {
    dynamoTraffic.requests++;
    return next(request);
  };
  client.middlewareStack.add(counting, { step: 'deserialize' });
  return client;
}

/** A client, and a new table whose items are found by `key`. */
export async function dynamoWithTable(settings) {
  const sdk = await import('@aws-sdk/client-dynamodb');
  const client = await dynamo(settings);
  const TableName = settings.prefix;
  const send = (command, input) => client.send(new sdk[`${command}Command`]({ TableName, ...input }));
  await send('CreateTable', {
    KeySchema: [{ AttributeName: 'key', KeyType: 'HASH' }],
    AttributeDefinitions: [{ AttributeName: 'key', AttributeType: 'S' }],
    BillingMode: 'PAY_PER_REQUEST',
  });
  await sdk.waitUntilTableExists({ client, minDelay: 0.01, maxDelay: 0.1, maxWaitTime: 10 }, { TableName });
  return { client, send };
}
