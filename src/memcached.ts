export type { MemcachedClient } from './stores/memcached/client.ts';
export { type MemcachedStoreOptions, memcachedStore } from './stores/memcached/store.ts';
