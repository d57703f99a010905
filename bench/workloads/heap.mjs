import { drive } from './drive.mjs';
import { hasId, openCounted } from './throughput.mjs';

/** The live heap after a quarter of the keys, when every bounded structure is full, and after all. */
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
        const early = await heapAfter(0, keys / 4);
        const late = await heapAfter(keys / 4, keys * 0.75);
        return { late, growth: late - early };
      },
    };
  },
};
