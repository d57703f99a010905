/** For a function that is called in runs with the very same arguments. The run shares one result. */
export function rememberLast<A, B, C, Result extends object>(
  compute: (a: A, b: B, c: C) => Result,
): (a: A, b: B, c?: C) => Result {
  let last: { a: A; b: B; c: C | undefined; result: Result } | undefined;
  return (a, b, c) => {
    if (!last || last.a !== a || last.b !== b || last.c !== c)
      last = { a, b, c, result: compute(a, b, c as C) };
    return last.result;
  };
}
