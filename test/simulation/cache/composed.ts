import { badNetwork, injectFaults, type Scenario, SERVER_FAULTS } from '../harness/index.ts';

const RUN_MS = 3000;
const tagged = (key) => ({ tags: ['product', key] });

/** The ways in which the manual changes a price together with the page that is built from it. */
const CHANGES = {
  async tag(cache, commit) {
    commit();
    await cache.invalidateTags('product');
  },
  async 'inside out'(cache, commit) {
    commit();
    await cache.invalidate('price');
    await cache.invalidate('page');
  },
  async list(cache, commit) {
    commit();
    await cache.invalidate(['page', 'price']);
  },
  async 'list of tags'(cache, commit) {
    commit();
    await cache.invalidateTags(['page', 'price']);
  },
  async clear(cache, commit) {
    commit();
    await cache.clear();
  },
  write: (cache, commit) => cache.write(['page', 'price'], commit),
};

/** A page's loader reads the price through the cache. No page may show a price whose change has returned. */
export function composedRun(how: keyof typeof CHANGES, options: object = {}): Scenario {
  return async (world, product) => {
    const { random } = world;
    world.variant = { ...world.variant, atomicBatches: random.chance(0.5), maxBatch: random.pick([1, 128]) };
    // The others rely on a lease or a note, which a failing store may lose.
    const healthy = !['tag', 'inside out'].includes(how) || random.chance(0.5);
    world.network = healthy ? { ...world.network, slow: 0.05, slowMs: 100 } : badNetwork(world, 300);
    const shared = { prefix: 'sim', ttlMs: 60_000, maxConcurrentLoads: random.pick([1, 100]), ...options };
    let price = 0;
    let confirmed = 0;

    const serve = async () => {
      const process = world.spawn(world.badClock());
      const cache = new product.LeaseCache(process.options({ ...shared, onError() {} }));
      const loadPrice = async () => {
        const seen = price;
        await process.sleep(20 * random.next());
        return seen;
      };
      const readPrice = () => cache.get('price', loadPrice, tagged('price'));
      // These sort between the two, so that a scan takes its time from one to the other.
      const readParts = () => cache.getMany(['part 1', 'part 2', 'part 3'], () => new Map());
      const readPage = async () => {
        const least = confirmed;
        const { value, source } = await cache.read('page', readPrice, tagged('page'));
        if (value < least && source !== 'stale')
          world.fail('no stale read', `a page (${source}) shows price ${value}, after ${least}`);
      };
      const change = async () => {
        let committed = 0;
        const commit = () => {
          committed = ++price;
        };
        await CHANGES[how](cache, commit);
        confirmed = Math.max(confirmed, committed);
      };
      const work = async () => {
        while (world.now < RUN_MS) {
          await process.sleep(10 * random.next() ** 2);
          const step = random.chance(0.02) ? change : random.pick([readPrice, readPage, readParts]);
          await step().catch((error) => {
            if (healthy || !error.code?.startsWith('STORE_')) world.fail('errors', error.stack);
          });
        }
      };
      await Promise.all([work(), work()]);
      await cache.close();
    };
    const faults = { kinds: healthy ? [] : SERVER_FAULTS, forMs: RUN_MS, everyMs: 500, longestMs: 300 };
    await Promise.all([serve(), serve(), serve(), injectFaults(world, faults)]);
  };
}
