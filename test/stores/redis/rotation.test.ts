import { describe, expect, test } from 'vitest';
import { LeaseCache } from '../../../src/index.ts';
import { clientNames, connect } from '../../support/redis-clients.ts';
import { startRedis } from '../../support/redis-server.ts';
import { until } from '../../support/until.ts';
import { listen, open, started } from './setups.ts';

const login = { username: 'app', password: 'one' };
const config = ['user app on >one ~* &* +@all'];

/** The main connection stays logged in. */
async function rotate(server) {
  await server.command('ACL', 'SETUSER', 'app', 'resetpass', '>two');
  await server.command('CLIENT', 'KILL', 'TYPE', 'pubsub');
}

async function refusedLogins(server, username) {
  const entries = await server.command('ACL', 'LOG');
  const entry = entries.find((fields) => fields[fields.indexOf('username') + 1] === username);
  return entry?.[entry.indexOf('count') + 1] ?? 0;
}

test.concurrent.for(clientNames)(
  '%s: the memory tier names a refused login, and listens again once it is accepted',
  async (name, { expect, onTestFinished }) => {
    const server = await startRedis({ config });
    onTestFinished(() => server.stop());
    const { client, close } = await connect(name, server, login);
    onTestFinished(close);
    const errors = [];
    const onError = (error) => errors.push(error);
    const cache = new LeaseCache({ connection: client, prefix: 'c', ttlMs: 60_000, memory: true, onError });
    onTestFinished(() => cache.close());
    const untilMember = () =>
      until('a member', async () => {
        await cache.get('key', () => 1);
        const [list] = await server.command<string[]>('SCAN', 0, 'TYPE', 'hash').then((page) => page[1]);
        return (await server.command<string[]>('HKEYS', list)).some((field) => field.startsWith('@'));
      });
    await untilMember();
    await rotate(server);
    await cache.invalidate('other');
    const error = await until('the cause', () => errors.find(({ message }) => /WRONGPASS/.test(message)));
    expect(error.code).toBe('STORE_UNAVAILABLE');
    await server.command('ACL', 'SETUSER', 'app', '>one');
    await untilMember();
  },
);

describe('GLIDE', () => {
  const connectionBackoff = { numberOfRetries: 1, factor: 10, exponentBase: 2 };
  const options = { ...login, clientOptions: { connectionBackoff } };

  test('stops logging in once the last subscription is closed', async () => {
    const server = await started(startRedis({ config }));
    const { store } = await open('glide', server, options);
    const subscription = await listen(store, 'news');
    await rotate(server);
    store.bus.reconnect();
    await until('refused logins', async () => (await refusedLogins(server, 'app')) >= 6);
    await subscription.close();

    // Another user's attempts are the clock: a loop left running would keep pace with them.
    await server.command('ACL', 'SETUSER', 'clock', 'on', '>one', '+@all');
    await open('glide', server, { ...options, username: 'clock' });
    await server.command('ACL', 'SETUSER', 'clock', 'off');
    await server.command('CLIENT', 'KILL', 'USER', 'clock');
    const countAt = async (ticks) => {
      await until('the clock', async () => (await refusedLogins(server, 'clock')) >= ticks);
      return refusedLogins(server, 'app');
    };
    const settled = await countAt(25);
    expect(await countAt((await refusedLogins(server, 'clock')) + 50)).toBe(settled);
    // Lets the clock's own loop end.
    await server.command('ACL', 'SETUSER', 'clock', 'on');
  });
});
