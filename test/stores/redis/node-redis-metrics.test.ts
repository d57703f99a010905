import { ClientRegistry } from '@redis/client/dist/lib/opentelemetry/client-registry.js';
import { expect, test } from 'vitest';
import { startRedis } from '../../support/redis-server.ts';
import { listen, open, useServer } from './setups.ts';

// With its OpenTelemetry metrics on, node-redis keeps every client of the process until that is destroyed.
ClientRegistry.init();
const server = useServer(startRedis);
const clientsKept = () => [...ClientRegistry.instance.getAll()].length;

test('node-redis keeps no subscriber connection that was lost', async () => {
  const { store } = await open('node-redis', server());
  const before = clientsKept();
  const { heard, close } = await listen(store, 'channel');
  expect(clientsKept()).toBe(before + 1);
  await server().command('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await expect.poll(() => store.bus.publish('channel', 'back').then(() => heard)).toContain('back');
  await close();
  await expect.poll(clientsKept).toBe(before);
});
