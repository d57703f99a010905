import { afterAll, test } from 'vitest';
import { redisStore } from '../../../src/stores/redis/store.ts';
import { storeChecks } from '../../../src/testing.ts';
import { connect } from '../../support/redis-clients.ts';
import { describeEverySetup, primariesOf } from './setups.ts';

/** The same client, carrying out each script twice. */
function resending(client) {
  const bound = (key) => (typeof client[key] === 'function' ? client[key].bind(client) : client[key]);
  const twice =
    (send) =>
    async (...args) => {
      await send(...args);
      return send(...args);
    };
  const senders = ['call', 'customCommand', ...(client.call ? [] : ['sendCommand'])];
  return new Proxy(client, {
    get: (_, key) => (senders.includes(key as string) && client[key] ? twice(bound(key)) : bound(key)),
  });
}

describeEverySetup(({ clientName, target }) => {
  const connections = [];
  let opened = 0;
  afterAll(() => Promise.all(connections.map(async (connection) => (await connection).close())));
  // Checks share connections, since opening one takes longer than most of them.
  async function nextClient() {
    connections[opened] ??= connect(clientName, target());
    return (await connections[opened++]).client;
  }

  const checks = storeChecks({
    open: async () => redisStore(await nextClient()),
    openResending: async () => redisStore(resending(await nextClient())),
    scan: true,
    bus: true,
    async plantForeign(name) {
      await Promise.any(primariesOf(target()).map((node) => node.command('RPUSH', name, 'foreign')));
    },
  });
  for (const { name, run } of checks) {
    test(name, () => {
      opened = 0;
      return run();
    });
  }
});
