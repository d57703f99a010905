// Each opens as a function that counts on a key and gives the new count.
import { ioredis, ttlMs } from './clients.mjs';
import { ours } from './leasekit.mjs';

export const expiringMap = ours(({ ExpiringMap }, options) => {
  const counts = new ExpiringMap({ ttlMs, ...options });
  return async (key) => (await counts.increment(key)).count;
});

export const rateLimiterFlexible = {
  id: 'rate-limiter-flexible',
  label: 'rate-limiter-flexible',
  kind: 'library',
  needs: ['redis'],
  async open(settings) {
    const { RateLimiterRedis } = await import('rate-limiter-flexible');
    const limits = { keyPrefix: settings.prefix, points: 2 ** 31, duration: ttlMs / 1000 };
    const limiter = new RateLimiterRedis({ storeClient: await ioredis(settings), ...limits });
    return async (key) => (await limiter.consume(key)).consumedPoints;
  },
};
