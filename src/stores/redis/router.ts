import type { Result } from '../../store/contract.ts';
import { sendByShard } from '../shards.ts';
import type { Driver } from './driver.ts';
import { Script, SlotsRefused } from './script.ts';
import { isSplitSlot, SLOT_COUNT, shardsIn, slotOf } from './slots.ts';

/** Bounds what a cluster is asked while its slots keep moving, or if it never answers. */
const ASK_EVERY_MS = 2000;
/** Lone calls follow a slot that has moved without any refusal reaching us. */
const LAYOUT_LASTS_MS = 30_000;

const NODES = new Script(`
return { redis.call('CLUSTER', 'NODES') }`);

type Send<Item> = (items: Item[], acrossSlots: boolean) => Promise<Result[]>;

/**
 * Splits a batch for a cluster: into a script for each primary while it knows which slots share one, else into
 * a script for each slot. What it knows only saves requests, since a node refuses any key that is not its own.
 */
export class Router {
  readonly #driver: Driver;
  readonly #mayCrossSlots: boolean;
  #shardOfSlot: Uint16Array | undefined;
  /** Kept after a refusal, when it may be out of date. */
  #lastLayout: Uint16Array | undefined;
  #learnedAt = Number.NEGATIVE_INFINITY;
  #askedAt = Number.NEGATIVE_INFINITY;

  constructor(driver: Driver, mayCrossSlots: boolean) {
    this.#driver = driver;
    this.#mayCrossSlots = mayCrossSlots;
  }

  shardOf(name: string): number | undefined {
    return this.#lastLayout?.[slotOf(this.#driver.keyPrefix + name)];
  }

  /** `send` may get an item twice: after a refusal, and while its slot moves. */
  send<Item>(items: readonly Item[], nameOf: (item: Item) => string, send: Send<Item>): Promise<Result[]> {
    const slotOfItem = (item: Item): number => slotOf(this.#driver.keyPrefix + nameOf(item));
    const inOneSlot = (part: Item[]): Promise<Result[]> =>
      send(part, false).catch((error) => {
        if (part.length === 1 || !isSplitSlot(error)) throw error;
        return sendByShard(part, nameOf, inOneSlot);
      });
    const onOneNode = (part: Item[]): Promise<Result[]> => {
      const slot = slotOfItem(part[0] as Item);
      if (part.every((item) => slotOfItem(item) === slot)) return inOneSlot(part);
      return send(part, true).catch((error) => {
        // Only scripts with declared keys are redirected, from which the client learns of a new primary.
        this.#shardOfSlot = undefined;
        if (!(error instanceof SlotsRefused)) throw error;
        return sendByShard(part, slotOfItem, inOneSlot);
      });
    };
    const shardOfSlot = this.#shardOfSlot;
    const isOld = performance.now() - this.#learnedAt > LAYOUT_LASTS_MS;
    if (isOld || (!shardOfSlot && items.length > 1)) this.#askForLayout(nameOf(items[0] as Item));
    if (shardOfSlot) return sendByShard(items, (item) => shardOfSlot[slotOfItem(item)], onOneNode);
    return sendByShard(items, slotOfItem, inOneSlot);
  }

  /** Nothing waits for the answer. A server that will not give it goes on getting a script for each slot. */
  #askForLayout(name: string): void {
    const now = performance.now();
    if (!this.#mayCrossSlots || now - this.#askedAt < ASK_EVERY_MS) return;
    this.#askedAt = now;
    NODES.runAcrossSlots<[string]>(this.#driver, [name], [])
      .then(([nodes]) => {
        const shardOfSlot = new Uint16Array(SLOT_COUNT);
        for (const [shard, ranges] of shardsIn(nodes).entries()) {
          for (const [first, last] of ranges) shardOfSlot.fill(shard, first, last + 1);
        }
        this.#shardOfSlot = this.#lastLayout = shardOfSlot;
        this.#learnedAt = performance.now();
      })
      .catch(() => undefined);
  }
}
