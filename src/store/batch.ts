import { Deferred } from '../common/deferred.ts';
import { StoreError } from '../errors.ts';
import type { Draft, Result, Seen, Store, Swap } from './contract.ts';

/** What the gateway gives for one name. It never throws. */
export type Reply = Seen | StoreError;

/** Throws the reply if it is an error. */
export function seenIn(reply: Reply): Seen {
  if (reply instanceof StoreError) throw reply;
  return reply;
}

export type Picker = <Item>(items: readonly Item[]) => readonly Item[];

/** Operations on distinct names that travel to the store together. */
export abstract class Batch {
  readonly names: string[] = [];
  readonly #slots = new Map<string, number>();
  readonly #outcome = new Deferred<readonly Reply[]>();
  /** Resolves with a reply for each slot. A `then` on it runs in its caller's async context. */
  readonly replies: Promise<readonly Reply[]> = this.#outcome.promise;
  /** The slot of the operation that was added last. */
  slot = 0;
  /** When the request left, on the monotonic clock. */
  sentAt = 0;
  /** It takes no more operations. */
  sealed = false;

  /** `pick` chooses the operations that go, from a list that has one for each slot. */
  abstract send(store: Store, pick: Picker, group: string | undefined): Promise<readonly Result[]>;

  settle(replies: readonly Reply[]): void {
    this.#outcome.resolve(replies);
  }

  /** Points `slot` at the name's place, and tells whether the name is new to this batch. */
  protected place(name: string): boolean {
    const known = this.#slots.get(name);
    this.slot = known ?? this.names.push(name) - 1;
    if (known === undefined) this.#slots.set(name, this.slot);
    return known === undefined;
  }
}

/** Reads of one name share a slot: the request leaves after all of them began. */
export class ReadBatch extends Batch {
  readonly create: Draft | undefined;
  readonly #likelyCharacters: number;

  constructor(create: Draft | undefined, likelyCharacters: number) {
    super();
    this.create = create;
    this.#likelyCharacters = likelyCharacters;
  }

  add(name: string): void {
    this.place(name);
  }

  send(store: Store, pick: Picker): Promise<readonly Result[]> {
    return store.read(pick(this.names), this.create, this.#likelyCharacters);
  }
}

/** Identical swaps share a slot, and each of their callers is told that it wrote. */
export class SwapBatch extends Batch {
  readonly #swaps: Swap[] = [];
  characters = 0;

  /** False if the batch holds a different swap of the same name. */
  add(swap: Swap): boolean {
    if (this.place(swap.name)) {
      this.#swaps.push(swap);
      this.characters += swap.draft?.data.length ?? 0;
      return true;
    }
    const { expected, draft } = this.#swaps[this.slot] as Swap;
    return (
      expected === swap.expected &&
      draft?.data === swap.draft?.data &&
      draft?.ttlMs === swap.draft?.ttlMs &&
      draft?.guarded === swap.draft?.guarded &&
      draft?.durable === swap.draft?.durable
    );
  }

  send(store: Store, pick: Picker, group: string | undefined): Promise<readonly Result[]> {
    return store.swap(pick(this.#swaps), group);
  }
}
