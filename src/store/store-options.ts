import { checkCallbackOption, checkInteger, describe } from '../common/checks.ts';
import { processWide } from '../common/process-wide.ts';
import { type ErrorHandler, Reporter } from '../common/reporter.ts';
import { type Runtime, runtimeOf } from '../common/runtime.ts';
import { isThenable } from '../common/thenable.ts';
import { OptionError } from '../errors.ts';
import { redisStore } from '../stores/redis/store.ts';
import type { Store } from './contract.ts';
import { MAX_PREFIX_LENGTH } from './names.ts';

/** The options that say where records live. Every class takes them. */
export interface StoreOptions {
  /** Your own ioredis, iovalkey, node-redis or Valkey GLIDE client. It is never closed or reconfigured. */
  connection?: object;
  /** Any store. With neither this key nor `connection` present, records stay in this process. */
  store?: Store;
  /** Keeps users of one store apart. Required with a shared store. */
  prefix?: string;
  /** The deadline of every store call. Default 1000. */
  storeTimeoutMs?: number;
  /** Told of every failure that is absorbed. Default: one process warning for each outage. */
  onError?: ErrorHandler;
}

export const STORE_OPTION_NAMES: readonly string[] = [
  'connection',
  'store',
  'prefix',
  'storeTimeoutMs',
  'onError',
];

export interface StoreSettings {
  readonly store: Store;
  readonly prefix: string;
  readonly storeTimeoutMs: number;
  readonly runtime: Runtime;
  readonly reporter: Reporter;
}

/** Checks the options. `inProcess` gives the store to use where they name none. */
export function storeSettings(options: StoreOptions, inProcess: () => Store): StoreSettings {
  const store = chooseStore(options) ?? inProcess();
  const runtime = runtimeOf(options);
  checkCallbackOption('onError', options.onError);
  const prefix = checkPrefix(options.prefix, store);
  return {
    store,
    prefix,
    storeTimeoutMs: checkInteger('storeTimeoutMs', options.storeTimeoutMs ?? 1000, 1),
    runtime,
    reporter: new Reporter(options.onError, runtime, prefix),
  };
}

/** Everything on one client shares a store, and so one subscriber connection. */
const storesByClient: WeakMap<object, Store> = processWide('storesByClient', () => new WeakMap());

function chooseStore(options: StoreOptions): Store | undefined {
  const given = (['connection', 'store'] as const).filter((name) => name in options);
  const [name] = given;
  if (!name) return undefined;
  if (given.length > 1) throw new OptionError('store', 'cannot be given together with connection.');
  const value: unknown = options[name];
  if (typeof value === 'string') {
    throw new OptionError(name, 'must be an object, not a URL. Create the client yourself and pass it.');
  }
  if (typeof value !== 'object' || value === null) {
    throw new OptionError(name, `is ${describe(value)}. To stay in-process, leave the key out altogether.`);
  }
  if (isThenable(value)) throw new OptionError(name, 'is a promise. Await it first.');
  const isStore = typeof (value as Store).swap === 'function' && typeof (value as Store).read === 'function';
  if (name === 'store') {
    if (isStore) return value as Store;
    throw new OptionError(name, 'is not a leasekit store. A Redis or Valkey client goes in connection.');
  }
  if (isStore) throw new OptionError(name, 'is a leasekit store. Pass it as store.');
  const store = storesByClient.get(value) ?? redisStore(value);
  storesByClient.set(value, store);
  return store;
}

function checkPrefix(prefix: unknown, store: Store): string {
  if (prefix === undefined && store.local) return '';
  if (prefix === undefined) throw new OptionError('prefix', 'is required with a shared store.');
  if (typeof prefix === 'string' && prefix !== '' && prefix.length <= MAX_PREFIX_LENGTH) return prefix;
  const wanted = `a string of 1 to ${MAX_PREFIX_LENGTH} characters`;
  throw new OptionError('prefix', `must be ${wanted}; got ${describe(prefix)}.`);
}
