import type { Store } from '../../src/store/contract.ts';
import type { Address } from './ports.ts';
import type { ClientName, Target } from './redis-clients.ts';

/** Plain data from which any process can open a store. To go through a proxy, replace `target`. */
export type StoreDescription =
  | { kind: 'in-process' }
  | { kind: 'redis'; client: ClientName; target: Target }
  | { kind: 'memcached'; target: Address }
  | { kind: 'dynamodb'; target: Address; table: string }
  | { kind: 'postgres'; target: Address };

export interface OpenedStore {
  store: Store;
  /** Closes the client under the store. */
  close(): Promise<void>;
}

const ignore = () => {};

/** Opens a new connection, and loads only that store's code. An in-process store is a new, empty one. */
export async function openStore(description: StoreDescription): Promise<OpenedStore> {
  switch (description.kind) {
    case 'in-process': {
      const { memoryStore } = await import('../../src/stores/in-process/store.ts');
      return { store: memoryStore(), close: async () => {} };
    }
    case 'redis': {
      const { redisStore } = await import('../../src/stores/redis/store.ts');
      const { connect } = await import('./redis-clients.ts');
      const { client, close } = await connect(description.client, description.target);
      return { store: redisStore(client), close };
    }
    case 'memcached': {
      const { memcachedStore } = await import('../../src/memcached.ts');
      const { Memcache } = await import('memcache');
      const { host, port } = description.target;
      const client = new Memcache({ nodes: [`${host}:${port}`] });
      client.on('error', ignore);
      return { store: memcachedStore(client), close: () => client.disconnect() };
    }
    case 'dynamodb': {
      const { dynamoStore } = await import('../../src/dynamodb.ts');
      const { dynamoClient } = await import('./dynamo-server.ts');
      const client = dynamoClient(description.target);
      const store = dynamoStore(client, { table: description.table });
      return { store, close: async () => client.destroy() };
    }
    case 'postgres': {
      const { postgresStore } = await import('../../src/postgres.ts');
      const { default: pg } = await import('pg');
      const login = { user: 'postgres', database: 'postgres' };
      const pool = new pg.Pool({ ...description.target, ...login, max: 4 }).on('error', ignore);
      return { store: postgresStore(pool), close: async () => (pool.ending ? undefined : pool.end()) };
    }
  }
}
