import type { Redis } from 'ioredis';
import { PREFIX } from '../caches.ts';

// A row goes through JSON in both, so it is stored as text and its date is put back.
const revive = (text: string) =>
  JSON.parse(text, (name, value) => (name === 'at' && value ? new Date(value) : value));

/** GET, and on a miss load and SET; DEL to invalidate. */
export function cacheAside(redis: Redis, ttlMs: number) {
  return {
    async read(key: string, load) {
      const cached = await redis.get(`${PREFIX}:${key}`);
      if (cached) return { value: revive(cached), source: 'hit' };
      const value = await load();
      await redis.set(`${PREFIX}:${key}`, JSON.stringify(value), 'PX', ttlMs);
      return { value, source: 'filled' };
    },
    invalidate: async (keys: string[]) => void (await redis.del(keys.map((key) => `${PREFIX}:${key}`))),
    close() {},
  };
}

/** `getOrSet` and `delete` on Redis alone, with no memory layer that could lag and no grace period. */
export async function bentoCache(redis: Redis, ttlMs: number) {
  const { BentoCache, bentostore } = await import('bentocache');
  const { redisDriver } = await import('bentocache/drivers/redis');
  const stores = { redis: bentostore().useL2Layer(redisDriver({ connection: redis })) };
  const bento = new BentoCache({ default: 'redis', prefix: PREFIX, ttl: ttlMs, stores });
  return {
    async read(key: string, load) {
      let source = 'hit';
      const factory = async () => {
        source = 'filled';
        return JSON.stringify(await load());
      };
      const text = await bento.getOrSet({ key, factory }).catch((error) => {
        throw error.cause ?? error;
      });
      return { value: revive(text), source };
    },
    invalidate: async (keys: string[]) => void (await bento.deleteMany({ keys })),
    close() {},
  };
}
