import { afterAll, beforeAll, describe, onTestFinished } from 'vitest';
import { redisStore } from '../../../src/stores/redis/store.ts';
import { clientNames, connect } from '../../support/redis-clients.ts';
import { startCluster } from '../../support/redis-cluster.ts';
import { startSentinel } from '../../support/redis-sentinel.ts';
import { flavors, startRedis } from '../../support/redis-server.ts';

export const withoutGlide = clientNames.filter((name) => name !== 'glide');

export const topologies = {
  'one node': { clients: clientNames, start: (flavor) => startRedis({ flavor }) },
  Cluster: { clients: clientNames, start: (flavor) => startCluster({ flavor }) },
  Sentinel: { clients: withoutGlide, start: (flavor) => startSentinel({ flavor, sentinels: 1 }) },
};

export const primariesOf = (target) => target.primaries ?? [target.primary ?? target];

/** A server for the enclosing `describe`. Call the result inside a test. */
export function useServer(start) {
  let server = null;
  beforeAll(async () => {
    server = await start();
  });
  afterAll(() => server?.stop());
  return () => server;
}

/** A server or proxy for this test alone. */
export async function started(starting) {
  const server = await starting;
  onTestFinished(() => server.stop());
  return server;
}

/** A store on a new connection, which is closed after the test. */
export async function open(clientName, target, options = {}, storeOptions = {}) {
  const { client, close } = await connect(clientName, target, options);
  onTestFinished(close);
  return { client, close, store: redisStore(client, storeOptions) };
}

/** Runs `body` for each server, topology and client. */
export function describeEverySetup(body) {
  for (const flavor of flavors) {
    for (const [topology, { clients, start }] of Object.entries(topologies)) {
      describe(`${flavor}, ${topology},`, () => {
        const target = useServer(() => start(flavor));
        describe.each(clients)('%s:', (clientName) => body({ clientName, target }));
      });
    }
  }
}

export const draft = (data, rest = {}) => ({ data, ttlMs: 600_000, ...rest });
export const put = (name, data, rest = {}) => ({ name, expected: '*', draft: draft(data, rest) });
export const remove = (name) => ({ name, expected: '*', draft: undefined });
export const numbered = (prefix, count) => Array.from({ length: count }, (_, index) => prefix + index);
export const dataOf = (results) => results.map((result) => (result instanceof Error ? result : result.data));

export async function scanAll(store, prefix) {
  const names = new Set();
  let cursor = undefined as string | undefined;
  do {
    const page = await store.scan(prefix, cursor);
    for (const name of page.names) names.add(name);
    cursor = page.cursor;
  } while (cursor !== undefined);
  return [...names].sort();
}

/** A subscription that is ready, with what it has heard. It is closed after the test. */
export async function listen(store, channel) {
  const heard = [];
  const subscription = store.bus.subscribe(channel, (message) => heard.push(message));
  onTestFinished(() => subscription.close());
  await subscription.ready;
  return { heard, close: () => subscription.close() };
}
