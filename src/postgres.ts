export { dropChangeFeed, followChanges } from './change-feed/feed.ts';
export type { FeedAddress, FeedOptions, TableRule } from './change-feed/options.ts';
export type { ChangeFeed, FeedStatus } from './change-feed/types.ts';
export { FeedError, StaleFenceError } from './errors.ts';
export { checkFence, FENCE_TABLE_SQL, type FenceTransaction } from './fences/postgres.ts';
export type { PostgresPool } from './stores/postgres/pool.ts';
export { type PostgresStoreOptions, postgresStore } from './stores/postgres/store.ts';
export { createTables, TABLES_SQL } from './stores/postgres/tables.ts';
