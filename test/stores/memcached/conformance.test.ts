import { Memcache } from 'memcache';
import { afterAll, afterEach, beforeAll, describe, test } from 'vitest';
import { memcachedStore } from '../../../src/memcached.ts';
import { keyOf } from '../../../src/stores/memcached/item.ts';
import { storeChecks } from '../../../src/testing.ts';
import { type MemcachedServer, startMemcached } from '../../support/memcached-server.ts';
import { movableClock } from '../clocks.ts';

describe.each([1, 3])('the store on %i Memcached servers', (count) => {
  let servers: MemcachedServer[];
  const clients: Memcache[] = [];
  const { options, withClockAhead } = movableClock();
  beforeAll(async () => {
    servers = await Promise.all(Array.from({ length: count }, () => startMemcached()));
  });
  afterEach(() => Promise.all(clients.splice(0).map((client) => client.disconnect())));
  afterAll(() => Promise.all(servers.map((server) => server.stop())));

  function connect() {
    const client = new Memcache({ nodes: servers.map((server) => server.address) });
    clients.push(client);
    return client;
  }

  const checks = storeChecks({
    open: () => memcachedStore(connect(), options),
    restart: async () => void (await Promise.all(servers.map((server) => server.restart()))),
    plantForeign: async (name) => void (await connect().set(keyOf(name), 'not ours')),
    withClockAhead,
  });
  for (const { name, run } of checks) test(name, run);
});
