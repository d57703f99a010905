/** Not `instanceof Promise`: queries are other thenables, and some libraries replace that global. */
export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}
