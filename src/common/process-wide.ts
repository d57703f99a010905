/**
 * State that every copy of this package must share: bundlers such as Next.js's put several in one process.
 * The copies may be of different releases, so a change to what `create` makes needs a new `name`.
 */
export function processWide<State extends object>(name: string, create: () => State): State {
  const globals = globalThis as Record<symbol, State | undefined>;
  const key = Symbol.for(`leasekit.${name}`);
  globals[key] ??= create();
  return globals[key];
}
