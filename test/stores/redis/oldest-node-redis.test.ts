// The oldest version that the peer range allows.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { createClient, createCluster, createSentinel, RESP_TYPES } from 'node-redis-5';
import { expect, onTestFinished, test } from 'vitest';
import { redisStore } from '../../../src/stores/redis/store.ts';
import { uniquePrefix } from '../../support/stores.ts';
import { dataOf, draft, listen, numbered, remove, started, topologies } from './setups.ts';

const address = ({ host, port }) => ({ host, port });
const asBuffers = { typeMapping: { [RESP_TYPES.BLOB_STRING]: Buffer } };

async function storeOn(client) {
  client.on('error', () => {});
  await client.connect();
  onTestFinished(() => client.destroy());
  return redisStore(client);
}

test.each([
  ['one node', (server) => createClient({ url: server.url })],
  ['one node', (server) => createClient({ url: server.url, commandOptions: asBuffers })],
  ['Cluster', ({ nodes }) => createCluster({ rootNodes: nodes.map(({ url }) => ({ url })) })],
  [
    'Sentinel',
    ({ name, sentinels }) =>
      createSentinel({ name, sentinelRootNodes: sentinels.map(address), reserveClient: true }),
  ],
])('node-redis 5.8 works on %s', async (topology, create) => {
  const store = await storeOn(create(await started(topologies[topology].start('redis'))));
  const names = numbered(uniquePrefix(), 40);
  expect(dataOf(await store.read(names, draft('value')))).toEqual(names.map(() => 'value'));
  const { heard } = await listen(store, 'channel');
  await store.bus.publish('channel', 'news');
  await expect.poll(() => heard).toEqual(['news']);
  expect(dataOf(await store.read(names, undefined, 10_000))).toEqual(names.map(() => 'value'));
  expect((await store.swap(names.map(remove))).every((seen) => seen.wrote)).toBe(true);
});

test('a subscription that is closed while it dials leaves no connection', async () => {
  const server = await started(topologies['one node'].start('redis'));
  const store = await storeOn(createClient({ url: server.url }));
  const dialling = new Promise((resolve) => {
    subscribe('net.client.socket', resolve);
    onTestFinished(() => void unsubscribe('net.client.socket', resolve));
  });
  const subscription = store.bus.subscribe('channel', () => {});
  subscription.ready.catch(() => {});
  const { socket } = await dialling;
  await Promise.all([subscription.close(), once(socket, 'close')]);
  expect(socket.destroyed).toBe(true);
});
