/** Stand-ins for an ORM's query, which starts only when its `then` is called. */
export const lazyQueries = {
  thenable: (run) => ({
    // biome-ignore lint/suspicious/noThenProperty: a thenable is what is being tested
    then: (resolve, reject) => run().then(resolve, reject),
  }),
  'subclass of Promise': (run) =>
    new (class extends Promise<unknown> {
      // biome-ignore lint/suspicious/noThenProperty: as above
      then(resolve, reject) {
        return run().then(resolve, reject);
      }
    })(() => {}),
};
