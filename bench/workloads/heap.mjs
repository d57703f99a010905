import { drive } from './drive.mjs';
import { hasId, openCounted } from './throughput.mjs';

/** The live heap after half of the keys, when every bounded structure is evicting, and after all. */
export const heap = {
  async start(settings) {
    const { keys, readsTwice } = settings;
    const source = await openCounted(settings);
    const call = readsTwice ? (id) => source.read(id).then(() => source.read(id)) : source.read;
    async function heapAfter(from, count) {
      await source.expectLoads(
        () => count,
        () => drive({ call, check: hasId }, { inFlight: 256, from, count }),
      );
      globalThis.gc();
      return process.memoryUsage().heapUsed;
    }
    return {
      async round() {
        const early = await heapAfter(0, keys / 2);
        const late = await heapAfter(keys / 2, keys / 2);
        return { late, growth: late - early };
      },
    };
  },
};
