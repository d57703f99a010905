import { createClient as createOldestClient } from 'node-redis-5';
import { createClient } from 'redis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { redisStore } from '../../src/index.ts';
import { listen, useServer } from '../stores/redis/setups.ts';
import { createAuthority } from '../support/certificates.ts';
import { gate } from '../support/gate.ts';
import { startRedis } from '../support/redis-server.ts';

const tls = createAuthority().issue();
const server = useServer(() => startRedis({ tls, args: ['--requirepass', 'other'] }));
let users = 0;

/** Stands for a token service. Each rotation makes a new user, and deletes the one before. */
async function startTokens() {
  const listeners = new Set<{ onNext(credentials: object): void }>();
  async function issue() {
    const credentials = { username: `user${++users}`, password: `token${users}` };
    const rules = ['on', `>${credentials.password}`, '~*', '&*', '+@all'];
    await server().command('ACL', 'SETUSER', credentials.username, ...rules);
    return credentials;
  }
  let current = await issue();
  const tokens = {
    listeners,
    beforeAnswer: async () => {},
    async: { type: 'async-credentials-provider', credentials: async () => current },
    streaming: {
      type: 'streaming-credentials-provider',
      async subscribe(listener) {
        listeners.add(listener);
        await tokens.beforeAnswer();
        return [current, { dispose: () => listeners.delete(listener) }];
      },
      onReAuthenticationError() {},
    },
    async rotate() {
      const old = current;
      current = await issue();
      for (const listener of listeners) listener.onNext(current);
      await server().command('ACL', 'DELUSER', old.username);
    },
  };
  return tokens;
}

async function expectToHear(heard, message) {
  await expect
    .poll(() =>
      server()
        .command('PUBLISH', 'channel', message)
        .then(() => heard),
    )
    .toContain(message);
}

describe.each([
  ['node-redis', createClient],
  ['node-redis 5.8', createOldestClient],
])('%s', (_name, create) => {
  async function storeWith(credentialsProvider) {
    const socket = { tls: true, ca: tls.pem.ca };
    const client = create({ url: server().url, socket, credentialsProvider }).on('error', () => {});
    await client.connect();
    onTestFinished(() => client.destroy());
    return redisStore(client);
  }

  test.each(['async', 'streaming'])('the subscriber follows rotating credentials: %s', async (kind) => {
    const tokens = await startTokens();
    const { heard } = await listen(await storeWith(tokens[kind]), 'channel');
    for (const message of ['first', 'second']) {
      await tokens.rotate();
      await expectToHear(heard, message);
    }
  });

  test('a lost subscriber connection stops listening for credentials', async () => {
    const tokens = await startTokens();
    const { heard, close } = await listen(await storeWith(tokens.streaming), 'channel');
    await server().command('CLIENT', 'KILL', 'TYPE', 'pubsub');
    await expectToHear(heard, 'back');
    await close();
    await expect.poll(() => tokens.listeners.size).toBe(1);
  });

  test('so does one that is closed while it waits for its first credentials', async () => {
    const tokens = await startTokens();
    const store = await storeWith(tokens.streaming);
    const answer = gate();
    tokens.beforeAnswer = answer.wait;
    const subscription = store.bus.subscribe('channel', () => {});
    await answer.reached;
    await subscription.close();
    answer.open();
    await expect.poll(() => tokens.listeners.size).toBe(1);
  });
});
