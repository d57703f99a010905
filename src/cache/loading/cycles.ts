import { CycleError } from '../../errors.ts';
import type { Load } from './load.ts';
import type { CallOwner, LoaderCall } from './loader-call.ts';

/** Throws if `key` is being loaded by the call that asks for it, or by one around that. */
export function refuseOwnKey(asker: LoaderCall, owner: CallOwner, key: string): void {
  const inner: string[] = [];
  for (let call: LoaderCall | undefined = asker; call; call = call.parent) {
    if (call.owner === owner && call.loads.some((load) => load.key === key))
      throw cycle([key, ...inner, key]);
    inner.unshift(...call.loads.slice(0, 1).map((load) => load.key));
  }
}

/** Throws if `load`, through the loads that it waits for, waits for the call that is about to join it. */
export function refuseMutualWait(asker: LoaderCall, load: Load): void {
  const path = pathTo(asker, load, new Set());
  if (path) throw cycle([path.at(-1) as string, ...path]);
}

function pathTo(target: LoaderCall, load: Load, visited: Set<LoaderCall>): string[] | undefined {
  const { call } = load;
  if (call === target) return [load.key];
  if (!call || visited.has(call)) return undefined;
  visited.add(call);
  for (const next of call.awaited ?? []) {
    const rest = pathTo(target, next, visited);
    if (rest) return [load.key, ...rest];
  }
  return undefined;
}

function cycle(keys: readonly string[]): CycleError {
  const path = keys.map((key) => JSON.stringify(key)).join(' → ');
  return new CycleError(`A loader would wait for itself, in the cycle ${path}.`, keys[0] as string);
}
