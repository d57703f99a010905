import { highest, rateOverTime } from '../runner/statistics.mjs';
import { drive, now } from './drive.mjs';
import { hasId, keyOf } from './throughput.mjs';

/** Caches many keys at once, then reads them over and over until each has expired and been loaded again. */
export const massExpiry = {
  async start({ open, keys, ttlMs, jitterShare }) {
    const cache = await open({
      options: { ttlMs, ...(jitterShare !== undefined && { jitterMs: ttlMs * jitterShare }) },
    });
    const readAll = (name, onLoad) => {
      async function load(id) {
        onLoad?.(id);
        return { id };
      }
      const call = (id) => cache.get(name + keyOf(id), () => load(id));
      return drive({ call, check: hasId }, { inFlight: 256, count: keys });
    };
    return {
      async round() {
        // Cold code would spread the fills, and with them the expiries.
        for (const name of ['a', 'a', 'b', 'c', '']) await readAll(name);
        const startedAt = now();
        const reloadedAt = new Map();
        while (reloadedAt.size < keys) {
          if (now() - startedAt > 5 * ttlMs) throw new Error(`Only ${reloadedAt.size} keys expired`);
          await readAll('', (id) => reloadedAt.has(id) || reloadedAt.set(id, now() - startedAt));
        }
        const window = { untilMs: now() - startedAt + 100, windowMs: 100, stepMs: 20 };
        return { peak: highest(rateOverTime([...reloadedAt.values()], window).map(([, rate]) => rate)) };
      },
    };
  },
};
