const DELETES_PER_COPY = 1024;

/**
 * A map for entries that come and go by the hundred thousand. V8 chains the outgrown tables of a long-lived
 * `Map` together, which carries every short-lived entry into the old generation. A fresh copy cuts the chain.
 */
export class NameMap<Value> {
  entries: Map<string, Value> = new Map();
  #deletes = 0;

  delete(name: string): void {
    this.entries.delete(name);
    if (++this.#deletes < DELETES_PER_COPY + 4 * this.entries.size) return;
    this.#deletes = 0;
    this.entries = new Map(this.entries);
  }
}
