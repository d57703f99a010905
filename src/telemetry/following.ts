/**
 * Makes something of the present provider, and again when that changes. What was made before the SDK started
 * stays deaf: a meter always, and a tracer if the SDK came with another copy of the API.
 */
export function following<Provider, T>(provider: () => Provider, make: (provider: Provider) => T): () => T {
  let made: { readonly by: Provider; readonly product: T } | undefined;
  return () => {
    const by = provider();
    if (!made || made.by !== by) made = { by, product: make(by) };
    return made.product;
  };
}
