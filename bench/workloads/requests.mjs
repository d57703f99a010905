// Requests to DynamoDB for each operation. An emulator's speed says nothing about the service's.
import { dynamoTraffic } from '../contenders/clients.mjs';
import { drive } from './drive.mjs';
import { lockJob } from './locking.mjs';
import { hasId, keyOf, none, oneEach, openCounted } from './throughput.mjs';

async function requestsEach(job, { inFlight, keys: count }) {
  const before = dynamoTraffic.requests;
  const { done } = await drive(job, { inFlight, count });
  return { done, requests: (dynamoTraffic.requests - before) / done };
}

export const cacheRequests = {
  async start(settings) {
    const source = await openCounted(settings);
    const reads = () => requestsEach({ call: source.read, check: hasId }, settings);
    return {
      async round() {
        const miss = await source.expectLoads(oneEach, reads);
        const hit = await source.expectLoads(none, reads);
        const invalidation = await requestsEach(
          { call: (id) => source.cache.invalidate(keyOf(id)) },
          settings,
        );
        await source.expectLoads(oneEach, reads);
        return { hit: hit.requests, miss: miss.requests, invalidation: invalidation.requests };
      },
    };
  },
};

export const lockRequests = {
  async start(settings) {
    const job = lockJob(await settings.open());
    await job.call(-1);
    return { round: () => requestsEach(job, settings) };
  },
};
