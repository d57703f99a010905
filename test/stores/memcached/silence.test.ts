import { Memcache } from 'memcache';
import { expect, onTestFinished, test } from 'vitest';
import { memcachedStore } from '../../../src/memcached.ts';
import { startMemcached } from '../../support/memcached-server.ts';
import { startProxy } from '../../support/proxy.ts';
import { draft, put, read } from '../records.ts';

// As after a firewall has forgotten the connection: nothing comes back, and nothing closes it.
test.each(['in use', 'being checked'])(
  'a connection that falls silent while %s is replaced, though commands keep leaving',
  async (when) => {
    const server = await startMemcached();
    const proxy = await startProxy(server);
    // Longer than an attempt to connect is shared, so that a second one meets the same socket.
    const client = new Memcache({ nodes: [`${proxy.host}:${proxy.port}`], timeout: 1500 });
    onTestFinished(async () => void (await Promise.all([client.disconnect(), proxy.stop(), server.stop()])));
    const store = memcachedStore(client);
    if (when === 'in use') await put(store, 'key', draft('value'));
    proxy.silence(({ id }) => id === 0);

    let answers = 0;
    const readOnceMore = () => {
      read(store, 'key').then(
        () => answers++,
        () => {},
      );
      return answers;
    };
    await expect.poll(readOnceMore).toBeGreaterThan(0);
  },
);

test('a process that stalls for longer than the timeout keeps its connection', async () => {
  const server = await startMemcached();
  const client = new Memcache({ nodes: [server.address], timeout: 1500 });
  onTestFinished(async () => void (await Promise.all([client.disconnect(), server.stop()])));
  const store = memcachedStore(client);
  await put(store, 'key', draft('value'));

  const before = read(store, 'key');
  // The command leaves, but its reply is not looked at before the next one is sent.
  await new Promise((resolve) => process.nextTick(resolve));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1600);
  const results = await Promise.all([before, read(store, 'key')]);
  expect(results.map(({ data }) => data)).toEqual(['value', 'value']);
});
