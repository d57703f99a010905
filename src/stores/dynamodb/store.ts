import { LRUCache } from 'lru-cache';
import { randomToken } from '../../common/token.ts';
import {
  ABSENT,
  absent,
  type Draft,
  type Result,
  type ScanPage,
  type Seen,
  type Store,
  type Swap,
  UNGUARDED,
} from '../../store/contract.ts';
import { asError, contended, MAX_ATTEMPTS } from '../attempts.ts';
import { dated, matches, see } from '../client-clock.ts';
import { encodeItem, type Slot, stampOf, versionIn } from './item.ts';
import { type DynamoClient, type DynamoOptions, Table } from './table.ts';

/** DynamoDB's 400 KB, less the longest name and our other attributes. */
const MAX_DATA_BYTES = 400 * 1024 - 2048;
const REMEMBERED_NAMES = 4096;

/** A store on your own `DynamoDBClient`, in a table made by `createTable`. The client is never destroyed. */
export function dynamoStore(client: DynamoClient, options: DynamoOptions): Store {
  return new DynamoStore(new Table(client, options));
}

/**
 * The SDK resends requests, and a first copy may land late. So each record is written on the condition of
 * the exact item before it, and a delete leaves a tombstone: no copy of a write can succeed a second time.
 */
class DynamoStore implements Store {
  readonly label = 'DynamoDB';
  readonly clock = 'client';
  readonly maxBatch = 100;
  /** The SDK has 50 connections. */
  readonly maxWritesInFlight = 200;
  readonly maxDataBytes = MAX_DATA_BYTES;
  readonly #table: Table;
  /** The stamps of items that we last reported as absent. They save the next create a refused write. */
  readonly #hidden = new LRUCache<string, string>({ max: REMEMBERED_NAMES });

  constructor(table: Table) {
    this.#table = table;
  }

  async read(names: readonly string[], create?: Draft): Promise<Result[]> {
    const slots = await this.#table.look(names);
    return Promise.all(
      names.map((name, index) => {
        const slot = slots[index] as Slot;
        if (!create) return this.#answer(name, slot, false);
        return this.#swapFrom(slot, { name, expected: ABSENT, draft: create }).catch(asError);
      }),
    );
  }

  async swap(swaps: readonly Swap[]): Promise<Result[]> {
    const unsure = swaps.filter(mustLook).map(({ name }) => name);
    const slots = unsure.length > 0 ? await this.#table.look(unsure) : [];
    return Promise.all(
      swaps.map((swap) => this.#swapFrom(slots[unsure.indexOf(swap.name)], swap).catch(asError)),
    );
  }

  scan(prefix: string, cursor: string | undefined): Promise<ScanPage> {
    return this.#table.scan(prefix, cursor);
  }

  /** `first` is what the name was just seen to hold, if it was read. */
  async #swapFrom(first: Slot | undefined, swap: Swap): Promise<Seen> {
    const { name, expected, draft } = swap;
    const { runtime } = this.#table;
    let slot = first;
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      if (slot && !matches(expected, slot.record, runtime.wall())) return this.#answer(name, slot, false);
      const token = randomToken();
      if (!slot && expected === UNGUARDED && !draft) {
        slot = await this.#table.bury(name, token);
        this.#hidden.delete(name);
        if (!slot) return absent(runtime.wall(), true);
      } else {
        const guess = expected === ABSENT ? this.#hidden.get(name) : expected;
        slot = await this.#put(swap, slot ? slot.stamp : guess, token);
      }
      // A resent request is refused by its own first copy, so the token decides who wrote.
      if (versionIn(slot.stamp)?.token === token) return this.#answer(name, slot, true);
    }
    throw contended();
  }

  /** Writes over the item with the stamp `over`, and gives what the name then holds. */
  async #put({ name, draft }: Swap, over: string | undefined, token: string): Promise<Slot> {
    if (draft && Buffer.byteLength(draft.data) > MAX_DATA_BYTES) {
      throw new Error(`a record may hold at most ${MAX_DATA_BYTES} bytes.`);
    }
    const now = this.#table.runtime.wall();
    const version = { writes: String(Number(versionIn(over)?.writes ?? 0) + 1), token };
    const stamp = stampOf(version);
    const record = draft && dated(draft, stamp, now);
    return (await this.#table.put(name, over, encodeItem(name, version, record, now))) ?? { stamp, record };
  }

  #answer(name: string, slot: Slot, wrote: boolean): Seen {
    const seen = see(slot.record, this.#table.runtime.wall(), wrote);
    this.#hidden.set(name, seen.data === undefined ? slot.stamp : undefined);
    return seen;
  }
}

/** Whether the swap gives no condition to try before the item has been read. */
function mustLook({ expected, draft }: Swap): boolean {
  if (expected === UNGUARDED) return draft !== undefined;
  return expected !== ABSENT && versionIn(expected) === undefined;
}
