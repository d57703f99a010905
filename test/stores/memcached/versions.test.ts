import { Memcache } from 'memcache';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { ABSENT, UNGUARDED } from '../../../src/index.ts';
import { memcachedStore } from '../../../src/memcached.ts';
import { type MemcachedServer, startMemcached } from '../../support/memcached-server.ts';
import { uniquePrefix } from '../../support/stores.ts';
import { draft, put, read, swap } from '../records.ts';

let server: MemcachedServer;
beforeAll(async () => {
  server = await startMemcached();
});
afterAll(() => server.stop());

/** A store on the real server, whose one-line replies, or commands, are changed to act as another server. */
function open(respell = (reply: string, _command: string) => reply, reword = (command: string) => command) {
  const client = new Memcache({ nodes: [server.address] });
  onTestFinished(() => client.disconnect());
  const [node] = client.nodes;
  const command = node.command.bind(node);
  vi.spyOn(node, 'command').mockImplementation(async (text, options) => {
    const reply = await command(reword(text), options);
    return typeof reply === 'string' ? respell(reply, text) : reply;
  });
  return memcachedStore(client);
}

const claiming = (version: string) => open((reply) => reply.replace(/^VERSION .*/, `VERSION ${version}`));

test.each([
  ['spare spaces, as before 1.6.18', (reply) => reply.replace(/^(HD|EX|NF|NS)/, '$1 ')],
  ['an unasked size, as in 1.6.20', (reply, command) => (command.startsWith('ms ') ? `${reply} s9` : reply)],
])('replies may have %s', async (_, respell) => {
  const [store, rival, key] = [open(respell), open(), uniquePrefix()];
  const first = await put(store, key, draft('first'));
  await put(rival, key, draft('second'));
  expect(await swap(store, key, ABSENT, draft('third'))).toMatchObject({ wrote: false, data: 'second' });
  expect(await swap(store, key, first.stamp)).toMatchObject({ wrote: false, data: 'second' });
  expect(await swap(store, key, UNGUARDED)).toMatchObject({ wrote: true });
  expect((await read(rival, key)).data).toBeUndefined();
});

test.each(['1.5.22', '1.6.9', '1.6.12 Ubuntu'])(
  '%s is refused before anything is written',
  async (version) => {
    const key = uniquePrefix();
    const named = `runs Memcached ${version.split(' ')[0]}. leasekit needs 1.6.13 or later.`;
    await expect(put(claiming(version), key, draft('x'))).rejects.toThrow(named);
    expect((await read(open(), key)).data).toBeUndefined();
  },
);

test('a server without the meta commands is refused, whatever version it gives', async () => {
  const store = open(undefined, (command) => command.replace(/^m[a-z]\b/, 'unknown'));
  await expect(put(store, uniquePrefix(), draft('x'))).rejects.toThrow('lacks the meta commands');
});

test.each(['1.6.13', '1.6.100', '1.10.0', 'UNKNOWN'])('%s is accepted', async (version) => {
  expect((await put(claiming(version), uniquePrefix(), draft('x'))).wrote).toBe(true);
});
