import { median } from '../runner/statistics.mjs';
import { drive, latencies } from './drive.mjs';
import { keyOf } from './throughput.mjs';

/** Invalidates a tag that `entries` stored entries carry. One of them is reloaded before each call. */
export const tagInvalidation = {
  async start({ open, entries }) {
    const cache = await open();
    const options = { tags: ['all'] };
    async function loadAgain(id) {
      const { source } = await cache.read(keyOf(id), async () => id, options);
      if (source !== 'filled') throw new Error(`Expected a fill, got "${source}"`);
    }
    await drive({ call: loadAgain }, { inFlight: 256, from: 1, count: entries - 1 });
    const job = { prepare: () => loadAgain(0), call: () => cache.invalidateTags('all') };
    return { round: async () => ({ p50: median(await latencies(job, 300)) }) };
  },
};
