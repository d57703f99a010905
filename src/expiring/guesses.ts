import { LRUCache } from 'lru-cache';
import type { Runtime } from '../common/runtime.ts';
import { absent, type Seen, type Store } from '../store/contract.ts';
import { parseRecord } from './record.ts';
import type { View } from './rules.ts';

const MAX_CHARACTERS = 4 * 2 ** 20;
const MAX_RECORD_CHARACTERS = 8192;
const OVERHEAD_CHARACTERS = 400;
/** Without a store clock a refused swap costs more than a read, and proves less the older its base is. */
const USABLE_FOR_MS = { store: 10_000, client: 100 };

/**
 * What records probably hold, so that a change can be sent without a read. A guess never answers a call:
 * the store checks it, and a refused swap tells as much as the read would have.
 */
export class Guesses {
  readonly #store: Store;
  readonly #runtime: Runtime;
  readonly #recent = new LRUCache<string, View>({
    maxSize: MAX_CHARACTERS,
    maxEntrySize: MAX_RECORD_CHARACTERS,
    sizeCalculation: ({ seen }, name) => (seen.data?.length ?? 0) + name.length + OVERHEAD_CHARACTERS,
  });
  /** The store's clock less our monotonic one, erring low. */
  #clockOffset: number | undefined;

  constructor(store: Store, runtime: Runtime) {
    this.#store = store;
    this.#runtime = runtime;
  }

  /** Parses a reply, and remembers it. */
  learn(name: string, seen: Seen): View {
    const view = { seen, found: parseRecord(seen), seenAt: this.#runtime.monotonic() };
    if (this.#store.local) return view;
    this.#clockOffset = seen.now - view.seenAt;
    if (seen.data === undefined) this.#recent.delete(name);
    else this.#recent.set(name, view);
    return view;
  }

  /** `undefined` where it is better to read. */
  about(name: string): View | undefined {
    const now = this.#runtime.monotonic();
    const recent = this.#recent.get(name);
    const { clock } = this.#store;
    if (recent && now - recent.seenAt < USABLE_FOR_MS[clock]) return recent;
    if (clock === 'client' || this.#clockOffset === undefined) return undefined;
    const seen = absent(now + this.#clockOffset);
    return { seen, found: parseRecord(seen), seenAt: now };
  }

  clear(): void {
    this.#recent.clear();
  }
}
