import { checkEntryTags, MAX_TAGS } from '../call-options.ts';
import type { LoadContext } from '../types.ts';
import type { Load } from './load.ts';
import type { LoaderCall } from './loader-call.ts';

/** What a loader is given. Most use none of it, so each part is made when it is asked for. */
export class Context implements LoadContext {
  readonly key: string;
  readonly #call: LoaderCall;
  /** A batch's loader may name a tag for each row, and every new one goes to all of its loads. */
  #tagged: Map<string, Promise<unknown>> | undefined;

  constructor(call: LoaderCall) {
    this.key = (call.loads[0] as Load).key;
    this.#call = call;
  }

  get signal(): AbortSignal {
    return this.#call.signal;
  }

  get recentlyChanged(): boolean {
    const { loads } = this.#call;
    const changed = loads.some((load) => load.recentlyChanged);
    for (const load of loads) load.toldRecentlyChanged = changed;
    return changed;
  }

  get dependsOn(): LoadContext['dependsOn'] {
    return async (tags) => {
      const list = checkEntryTags(tags);
      this.#tagged ??= new Map();
      const tagged = this.#tagged;
      const fresh = list.filter((tag) => !tagged.has(tag));
      if (fresh.length > 0) {
        // The loads have already failed over the limit.
        if (tagged.size > MAX_TAGS) checkEntryTags([...tagged.keys()]);
        const done = Promise.all(this.#call.loads.map((load) => load.dependOn(fresh)));
        for (const tag of fresh) tagged.set(tag, done);
      }
      await Promise.all(list.map((tag) => tagged.get(tag)));
    };
  }
}
