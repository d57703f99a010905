export { LeaseCache } from './cache/lease-cache.ts';
export type * from './cache/types.ts';
export type { ErrorHandler } from './common/reporter.ts';
export type * from './diagnostics/events.ts';
export {
  ArgumentError,
  ClosedError,
  CycleError,
  LeaseKitError,
  LeaseLostError,
  LockBusyError,
  MismatchError,
  OptionError,
  OverloadedError,
  StaleFenceError,
  StoreError,
  UnsupportedError,
  ValueError,
} from './errors.ts';
export {
  type Count,
  ExpiringMap,
  type ExpiringMapOptions,
  type IncrementOptions,
  type LifetimeOptions,
  type TakeOptions,
} from './expiring/expiring-map.ts';
export { Locks } from './locks/locks.ts';
export type * from './locks/types.ts';
export type {
  Audience,
  Bus,
  Draft,
  Position,
  Result,
  ScanPage,
  Seen,
  Store,
  Subscription,
  Swap,
} from './store/contract.ts';
export { ABSENT, UNGUARDED } from './store/contract.ts';
export type { StoreOptions } from './store/store-options.ts';
export { type MemoryStore, type MemoryStoreOptions, memoryStore } from './stores/in-process/store.ts';
export { type RedisStoreOptions, redisStore } from './stores/redis/store.ts';
export { EncodedValue } from './values/encoded.ts';
export type { ValueType, ValueTypes } from './values/types.ts';
