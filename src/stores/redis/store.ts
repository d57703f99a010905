import { checkOptionNames, describe } from '../../common/checks.ts';
import { messageOf, OptionError } from '../../errors.ts';
import type { Bus, Draft, Result, ScanPage, Store, Swap } from '../../store/contract.ts';
import { RedisBus } from './bus.ts';
import { driverFor } from './clients/detect.ts';
import type { Driver } from './driver.ts';
import { Records } from './records.ts';
import { scan } from './scan.ts';
import { sendBySlot } from './slots.ts';

export interface RedisStoreOptions {
  /**
   * Cached values written before a restart or failover count as misses, since the server may have lost
   * their invalidation. This needs the INFO command. With `false`, such values are served. Default `true`.
   */
  restartProtection?: boolean;
}

/**
 * A store on Redis or Valkey, through your own ioredis, iovalkey, node-redis or Valkey GLIDE client: one
 * node, Sentinel or Cluster. The client is never closed or reconfigured. While anything is subscribed, the
 * store keeps one more connection, which closes when the client does.
 */
export function redisStore(client: object, options: RedisStoreOptions = {}): Store {
  const driver = driverFor(client);
  checkOptionNames(options, ['restartProtection']);
  const { restartProtection = true } = options;
  if (typeof restartProtection !== 'boolean') {
    throw new OptionError('restartProtection', `must be true or false; got ${describe(restartProtection)}.`);
  }
  return new RedisStore(driver, restartProtection);
}

class RedisStore implements Store {
  readonly label = 'Redis';
  readonly clock = 'store';
  readonly maxBatch = 128;
  readonly maxDataBytes = 32 * 2 ** 20;
  readonly bus: Bus;
  readonly #driver: Driver;
  readonly #records: Records;
  /** Also set when a plain client turns out to be talking to a node in cluster mode. */
  #bySlot: boolean;

  constructor(driver: Driver, restartProtection: boolean) {
    this.bus = new RedisBus(driver, restartProtection);
    this.#driver = driver;
    this.#records = new Records(driver, restartProtection);
    this.#bySlot = driver.isCluster;
  }

  read(names: readonly string[], create?: Draft): Promise<Result[]> {
    if (this.#bySlot) {
      const keyOf = (name: string): string => this.#driver.keyPrefix + name;
      return sendBySlot(names, keyOf, (part) => this.#records.read(part, create));
    }
    return this.#records.read(names, create).catch((error) => {
      this.#learnOfSlots(error);
      return this.read(names, create);
    });
  }

  swap(swaps: readonly Swap[], group?: string): Promise<Result[]> {
    if (this.#bySlot) {
      const keyOf = (swap: Swap): string => this.#driver.keyPrefix + swap.name;
      return sendBySlot(swaps, keyOf, (part) => this.#records.swap(part, undefined));
    }
    return this.#records.swap(swaps, group).catch((error) => {
      this.#learnOfSlots(error);
      return this.swap(swaps);
    });
  }

  scan(prefix: string, cursor: string | undefined): Promise<ScanPage> {
    return scan(this.#driver, prefix, cursor);
  }

  /** CROSSSLOT comes before a script runs, so the batch can be sent again. Other errors are thrown on. */
  #learnOfSlots(error: unknown): void {
    if (!/CROSSSLOT/i.test(messageOf(error))) throw error;
    this.#bySlot = true;
  }
}
