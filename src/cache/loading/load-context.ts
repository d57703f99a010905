import { checkEntryTags } from '../call-options.ts';
import type { LoadContext } from '../types.ts';
import type { Load } from './load.ts';
import type { LoaderCall } from './loader-call.ts';

/** What a loader is given. Most use none of it, so each part is made when it is asked for. */
export class Context implements LoadContext {
  readonly key: string;
  readonly #call: LoaderCall;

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
      await Promise.all(this.#call.loads.map((load) => load.dependOn(list)));
    };
  }
}
