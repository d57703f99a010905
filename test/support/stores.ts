import { randomBytes } from 'node:crypto';
import { afterAll, afterEach, beforeAll, beforeEach, describe } from 'vitest';
import type { Store } from '../../src/store/contract.ts';
import { type OpenedStore, openStore, type StoreDescription } from './open-store.ts';
import type { Address } from './ports.ts';
import type { ClientName } from './redis-clients.ts';
import type { Flavor } from './redis-server.ts';

export interface RunningStore {
  /** For a child process, which passes it to `openStore` of open-store.ts. */
  readonly description: StoreDescription;
  /** A new connection to the same server at each call. In-process, the same object each time. */
  open(): Promise<Store>;
  /** Closes the connections opened after the first `keep`. */
  closeConnections(keep?: number): Promise<void>;
  readonly connectionCount: number;
  /** Closes every connection and stops the server. */
  stop(): Promise<void>;
}

export interface StoreFixture {
  readonly name: string;
  /** Other processes can reach it. */
  readonly shared: boolean;
  readonly hasBus: boolean;
  readonly hasScan: boolean;
  readonly hasLocks: boolean;
  readonly clock: Store['clock'];
  start(): Promise<RunningStore>;
}

const addressOf = ({ host, port }: Address): Address => ({ host, port });

function running(description: StoreDescription, server?: { stop(): Promise<void> }): RunningStore {
  const connections: Promise<OpenedStore>[] = [];
  let local: Promise<OpenedStore> | undefined;
  async function closeConnections(keep = 0) {
    // A failure to open has already reached the test that asked.
    await Promise.allSettled(connections.splice(keep).map(async (opening) => (await opening).close()));
  }
  return {
    description,
    async open() {
      const opening = local ?? openStore(description);
      if (server) connections.push(opening);
      else local = opening;
      return (await opening).store;
    },
    closeConnections,
    get connectionCount() {
      return connections.length;
    },
    async stop() {
      await closeConnections();
      await server?.stop();
    },
  };
}

async function startSingleRedis(flavor: Flavor, client: ClientName) {
  const server = await (await import('./redis-server.ts')).startRedis({ flavor });
  return running({ kind: 'redis', client, target: addressOf(server) }, server);
}

async function startRedisCluster() {
  const cluster = await (await import('./redis-cluster.ts')).startCluster();
  const target = { nodes: cluster.nodes.map(addressOf) };
  return running({ kind: 'redis', client: 'ioredis', target }, cluster);
}

async function startMemcachedStore() {
  const server = await (await import('./memcached-server.ts')).startMemcached();
  return running({ kind: 'memcached', target: addressOf(server) }, server);
}

async function startDynamoStore() {
  const { createTable } = await import('../../src/dynamodb.ts');
  const server = await (await import('./dynamo-server.ts')).startDynamo();
  const table = 'leasekit';
  await createTable(server.client, { table });
  return running({ kind: 'dynamodb', target: addressOf(server), table }, server);
}

async function startPostgresStore() {
  const { createTables } = await import('../../src/postgres.ts');
  const { default: pg } = await import('pg');
  const server = await (await import('./postgres-server.ts')).startPostgres();
  const pool = new pg.Pool(server.config);
  await createTables(pool).finally(() => pool.end());
  return running({ kind: 'postgres', target: addressOf(server) }, server);
}

const complete = { shared: true, hasBus: true, hasScan: true, hasLocks: true, clock: 'store' } as const;
const clockless = { ...complete, hasBus: false, clock: 'client' } as const;

export const storeFixtures: readonly StoreFixture[] = [
  { ...complete, name: 'in-process', shared: false, start: async () => running({ kind: 'in-process' }) },
  { ...complete, name: 'redis', start: () => startSingleRedis('redis', 'node-redis') },
  { ...complete, name: 'valkey', start: () => startSingleRedis('valkey', 'iovalkey') },
  { ...complete, name: 'redis-cluster', start: startRedisCluster },
  { ...clockless, name: 'memcached', hasScan: false, hasLocks: false, start: startMemcachedStore },
  { ...clockless, name: 'dynamodb', start: startDynamoStore },
  { ...complete, name: 'postgres', hasBus: false, start: startPostgresStore },
];

/** What the tests inside `describeStores` get. Only the flags may be read while tests are being collected. */
export interface StoreContext extends Omit<StoreFixture, 'start'> {
  /** A connection opened in a test is closed after it; one opened in `beforeAll`, after the last test. */
  open(): Promise<Store>;
  readonly description: StoreDescription;
}

/**
 * One `describe` for each chosen fixture (default: all), with its server running around the tests.
 * To run one store only, filter by its name: `vitest run FILE -t "on redis:"`.
 */
export function describeStores(
  title: string,
  body: (context: StoreContext) => void,
  choose: (fixture: StoreFixture) => boolean = () => true,
): void {
  for (const { start, ...flags } of storeFixtures.filter(choose)) {
    describe(`${title} on ${flags.name}:`, () => {
      let started: RunningStore;
      let openBeforeTest = 0;
      beforeAll(async () => {
        started = await start();
      });
      beforeEach(() => {
        openBeforeTest = started.connectionCount;
      });
      afterEach(() => started.closeConnections(openBeforeTest));
      afterAll(() => started?.stop());
      body({
        ...flags,
        open: () => started.open(),
        get description() {
          return started.description;
        },
      });
    });
  }
}

/** A prefix that no other test uses, so that tests can share a server. */
export function uniquePrefix(label = 'test'): string {
  return `${label}-${randomBytes(6).toString('hex')}`;
}
