import { checkBoolean, checkOptionNames } from '../../common/checks.ts';
import { randomToken } from '../../common/token.ts';
import type { Bus, Draft, Result, ScanPage, Store, Swap } from '../../store/contract.ts';
import { RedisBus } from './bus.ts';
import { driverFor } from './clients/detect.ts';
import type { Driver } from './driver.ts';
import { ProxyCheck } from './proxy-check.ts';
import { Records } from './records.ts';
import { Router } from './router.ts';
import { Scanner } from './scan.ts';
import { isCrossSlot } from './slots.ts';

/** From this mean size, keeping records out of Lua saves more than a second command costs. */
const LARGE_CHARACTERS = 2048;

export interface RedisStoreOptions {
  /**
   * Cached values written before a restart or failover count as misses, since the server may have lost
   * their invalidation. This needs the INFO command. With `false`, such values are served. Default `true`.
   */
  restartProtection?: boolean;
  /**
   * On a Cluster, one script serves a batch's keys on each primary, whatever their slots. With `false` there is
   * a script for each slot, which is slower but keeps transactions across slots out of the replication stream.
   * Default `true`.
   */
  crossSlotScripts?: boolean;
}

/**
 * A store on Redis or Valkey, through your own ioredis, iovalkey, node-redis or Valkey GLIDE client: one
 * node, Sentinel or Cluster. The client is never closed or reconfigured. While anything is subscribed, the
 * store keeps one more connection, which closes when the client does.
 */
export function redisStore(client: object, options: RedisStoreOptions = {}): Store {
  const driver = driverFor(client);
  checkOptionNames(options, ['restartProtection', 'crossSlotScripts']);
  const { restartProtection = true, crossSlotScripts = true } = options;
  const settings = { restartProtection, crossSlotScripts };
  for (const [name, value] of Object.entries(settings)) checkBoolean(name, value);
  return new RedisStore(driver, settings);
}

class RedisStore implements Store {
  readonly label = 'Redis';
  readonly clock = 'store';
  readonly maxBatch = 128;
  readonly minBatch: number | undefined;
  readonly maxDataBytes = 32 * 2 ** 20;
  readonly bus: Bus;
  readonly #records: Records;
  readonly #router: Router;
  readonly #proxyCheck: ProxyCheck;
  readonly #scanner: Scanner;
  /** Also set when a plain client turns out to be talking to a node in cluster mode. */
  #hasSlots: boolean;

  constructor(driver: Driver, { restartProtection, crossSlotScripts }: Required<RedisStoreOptions>) {
    this.bus = new RedisBus(driver, restartProtection);
    // On a cluster a batch is already split, by node.
    this.minBatch = driver.isCluster ? undefined : 8;
    this.#records = new Records(driver, restartProtection, (origin) => {
      if (!this.#hasSlots) this.#proxyCheck.notice(origin);
    });
    this.#proxyCheck = new ProxyCheck((names) => this.#records.incarnationAt(names));
    this.#scanner = new Scanner(driver, this.#proxyCheck);
    // Behind a plain client there may be a proxy, whose shards would not refuse each other's keys.
    this.#router = new Router(driver, crossSlotScripts && driver.isCluster);
    this.#hasSlots = driver.isCluster;
  }

  read(names: readonly string[], create?: Draft, likelyCharacters = 0): Promise<Result[]> {
    const records = this.#records;
    const call = { create, token: randomToken() };
    if (this.#hasSlots) {
      return this.#router.send(names, String, (part, acrossSlots) => records.read(part, call, acrossSlots));
    }
    const send = (): Promise<Result[]> =>
      likelyCharacters < LARGE_CHARACTERS ? records.read(names, call) : records.readLarge(names, call);
    return this.#proxyCheck.guard(names[0] as string, send).catch((error) => {
      this.#learnOfSlots(error);
      return this.read(names, create);
    });
  }

  swap(swaps: readonly Swap[], group?: string): Promise<Result[]> {
    const token = randomToken();
    if (this.#hasSlots) {
      const send = (part: Swap[], acrossSlots: boolean): Promise<Result[]> =>
        this.#records.swap(part, token, undefined, acrossSlots);
      return this.#router.send(swaps, (swap) => swap.name, send);
    }
    const send = (): Promise<Result[]> => this.#records.swap(swaps, token, group);
    return this.#proxyCheck.guard(swaps[0]?.name as string, send).catch((error) => {
      this.#learnOfSlots(error);
      return this.swap(swaps);
    });
  }

  shardOf(name: string): number | undefined {
    return this.#router.shardOf(name);
  }

  scan(prefix: string, cursor: string | undefined): Promise<ScanPage> {
    return this.#scanner.scan(prefix, cursor);
  }

  /** CROSSSLOT comes before a script runs, so the batch can be sent again. Other errors are thrown on. */
  #learnOfSlots(error: unknown): void {
    if (!isCrossSlot(error)) throw error;
    this.#hasSlots = true;
  }
}
