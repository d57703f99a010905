import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, onTestFinished, test } from 'vitest';
import { redisStore } from '../../../src/stores/redis/store.ts';
import { clientNames, connect } from '../../support/redis-clients.ts';
import { startRedis } from '../../support/redis-server.ts';
import { until } from '../../support/until.ts';
import { started } from './setups.ts';

test.each(clientNames)('%s: the subscriber keeps no request that it was started from', async (name) => {
  const server = await started(startRedis());
  const { client, close } = await connect(name, server);
  onTestFinished(close);
  const { bus } = redisStore(client);
  const requests = new AsyncLocalStorage<string>();
  const heardIn = new Map<string, string | undefined>();
  async function expectNoRequest(message: string) {
    await until(message, () =>
      server.command('PUBLISH', 'channel', message).then(() => heardIn.has(message)),
    );
    expect(heardIn.get(message), message).toBeUndefined();
  }

  const subscription = requests.run('first', () =>
    bus.subscribe('channel', (message) => heardIn.set(message, requests.getStore())),
  );
  onTestFinished(subscription.close);
  await subscription.ready;
  await expectNoRequest('the first connection');
  await server.command('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await expectNoRequest('one that the timer opened');
  requests.run('second', () => bus.reconnect());
  await expectNoRequest('one that a request asked for');
});
