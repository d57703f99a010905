import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { BroadcastHash, Memcache } from 'memcache';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { ABSENT, Locks, UNGUARDED } from '../../../src/index.ts';
import { memcachedStore } from '../../../src/memcached.ts';
import { expiryOf, keyOf } from '../../../src/stores/memcached/item.ts';
import { gate } from '../../support/gate.ts';
import { type MemcachedServer, startMemcached } from '../../support/memcached-server.ts';
import { type Address, host } from '../../support/ports.ts';
import { startProxy } from '../../support/proxy.ts';
import { until } from '../../support/until.ts';
import { cacheOn, testAwkwardKeys, testClocksApart } from '../cache-on-store.ts';
import { skewed } from '../clocks.ts';
import { DAY_MS, draft, HOUR_MS, put, read, swap } from '../records.ts';

let server: MemcachedServer;
beforeAll(async () => {
  server = await startMemcached();
});
afterAll(() => server.stop());

function connect(...addresses: Address[]) {
  const nodes = (addresses.length > 0 ? addresses : [server]).map(({ port }) => `${host}:${port}`);
  const client = new Memcache({ nodes });
  onTestFinished(() => client.disconnect());
  return client;
}

async function ownServer(...args: string[]) {
  const own = await startMemcached({ args });
  onTestFinished(() => own.stop());
  return own;
}

const open = (aheadMs = 0) =>
  memcachedStore(
    connect(),
    skewed(() => aheadMs),
  );

test('a connection that a late call opens after disconnect() does not stay', async () => {
  const client = new Memcache({ nodes: [server.address], timeout: HOUR_MS });
  onTestFinished(() => client.disconnect());
  const store = memcachedStore(client);
  await read(store, 'late');
  const [node] = client.nodes;
  await Promise.all([once(node.socket, 'close'), client.disconnect()]);
  expect((await put(store, 'late', draft('fill'))).wrote).toBe(true);
  await once(node.socket, 'close');
  expect((await read(store, 'late')).data).toBe('fill');
});

test('a client with autoDiscover is refused until it has discovered its servers', async () => {
  const [endpoint, node] = [await ownServer(), await ownServer()];
  // The older form of the discovery command is a plain read of this key.
  await connect(endpoint).set('AmazonElastiCache:cluster', `1\n${host}|${host}|${node.port}\n`);
  const autoDiscover = { enabled: true, configEndpoint: endpoint.address, useLegacyCommand: true };
  const client = new Memcache({ nodes: [endpoint.address], autoDiscover });
  onTestFinished(() => client.disconnect());
  const store = memcachedStore(client);
  await expect(read(store, 'key')).rejects.toThrow(/Await client.connect/);
  await client.connect();
  await put(store, 'key', draft('x'));
  expect((await read(memcachedStore(connect(node)), 'key')).data).toBe('x');
});

/** -1 for an item that never expires. */
async function secondsLeft(key: string) {
  const [node] = await connect().getNodesByKey(key);
  return Number(/t(-?\d+)/.exec(await node.command(`mg ${key} t`))?.[1]);
}

/** Holds the reply to the client's next `get`, which is where a swap has looked and not yet written. */
function holdNextGet(client: Memcache) {
  const [node] = client.nodes;
  const command = node.command.bind(node);
  const held = gate();
  const spy = vi.spyOn(node, 'command').mockImplementation(async (text, options) => {
    if (!text.startsWith('get ')) return command(text, options);
    spy.mockRestore();
    const reply = await command(text, options);
    await held.wait();
    return reply;
  });
  return held;
}

testAwkwardKeys(open);
testClocksApart(open, false);

describe('the stored format', () => {
  const golden = 'lk1 AAAAbbbb0-_9 1800000000000 1800000060000 g two words\r\né';
  const at = (now: number) =>
    memcachedStore(
      connect(),
      skewed(() => now - Date.now()),
    );

  test('a golden item is read', async () => {
    await connect().set('golden', golden);
    const store = at(1_800_000_001_000);
    const record = { data: 'two words\r\né', stamp: 'AAAAbbbb0-_9', writtenAt: 1_800_000_000_000 };
    expect(await swap(store, 'golden', UNGUARDED)).toMatchObject({ ...record, wrote: false });
    expect((await read(at(1_800_000_061_000), 'golden')).data).toBeUndefined();
  });

  test('a record is written like it', async () => {
    const { stamp, writtenAt } = await put(open(), 'written', draft('two words\r\né', { ttlMs: 60_000 }));
    expect(await connect().get('written')).toBe(
      `lk1 ${stamp} ${writtenAt} ${writtenAt + 60_000} u two words\r\né`,
    );
  });

  test('keys are kept or hashed as before', () => {
    expect(keyOf('users:c#42')).toBe('users:c#42');
    expect(keyOf('hello world')).toBe('{uU0nuZNNPgilLlLX2n2r-sSE7-N6U4DukIj3rOLvzek}');
    expect([250, 251].map((length) => keyOf('k'.repeat(length)).length)).toEqual([250, 45]);
  });

  test.each(['', 'lk1 AAAA', golden.replace('lk1', 'lk2')])(
    '%j is unreadable, and repaired',
    async (item) => {
      await connect().set('damaged:c#key', item);
      const onError = vi.fn();
      const cache = cacheOn(open(), 'damaged', { onError });
      expect([await cache.get('key', () => 1), await cache.get('key', () => 2)]).toEqual([1, 1]);
      expect(onError.mock.calls).toMatchObject([[{ code: 'DAMAGED_RECORD' }]]);
    },
  );
});

describe('lifetimes', () => {
  const lifetimes = [500, 30 * DAY_MS - 2000, 30 * DAY_MS, 40 * DAY_MS];
  test.each(lifetimes.flatMap((ttlMs) => [0, HOUR_MS, -50 * DAY_MS].map((aheadMs) => [ttlMs, aheadMs])))(
    'Memcached keeps %i ms a little longer, with the client %i ms ahead',
    async (ttlMs, aheadMs) => {
      const start = performance.now();
      await put(open(aheadMs), 'lifetime', draft('x', { ttlMs }));
      const leftMs = (await secondsLeft('lifetime')) * 1000;
      expect(leftMs + performance.now() - start).toBeGreaterThan(ttlMs);
      expect(leftMs).toBeLessThanOrEqual(ttlMs + 3000);
    },
  );

  test('an end beyond 2038 becomes no expiry, not an immediate one', () => {
    expect(expiryOf(3650 * DAY_MS, 2 ** 31 - 86_400)).toBe(0);
  });

  test('no record ends early, wherever in the second it is written', async () => {
    const store = open();
    const lives = [0, 1, 2, 3, 4].map(async (index) => {
      await sleep(index * 200);
      const { writtenAt } = await put(store, `phase${index}`, draft('x', { ttlMs: 1000 }));
      const goneAt = await until('the end', async () => {
        const { data, now } = await read(store, `phase${index}`);
        return data === undefined && now;
      });
      expect(goneAt).toBeGreaterThanOrEqual(writtenAt + 1000);
    });
    await Promise.all(lives);
  });

  test('jitter gives whole, positive lifetimes', async () => {
    const client = connect();
    const store = memcachedStore(client);
    await read(store, 'connected');
    const commands = vi.spyOn(client.nodes[0], 'command');
    const cache = cacheOn(store, 'jitter', { ttlMs: 500, jitterMs: 700, leaseMs: 20_000 });
    await Promise.all(Array.from({ length: 1000 }, (_, index) => cache.get(`${index}`, () => index)));
    const fills = commands.mock.calls.flatMap(([text]) => /^ms .* T(\S+) C/.exec(text)?.[1] ?? []);
    expect([fills.length, new Set(fills)]).toEqual([1000, new Set(['3', '4'])]);
  });
});

describe('a restart, after which cas ids start again', () => {
  test('does not let a remembered id replace a new record', async () => {
    const own = await ownServer();
    const store = memcachedStore(connect(own));
    const old = await put(store, 'key', draft('old'));
    await own.restart();
    await put(memcachedStore(connect(own)), 'key', draft('new'));
    await until('a new connection', () => read(store, 'key'));
    expect(await swap(store, 'key', old.stamp, draft('late'))).toMatchObject({ data: 'new', wrote: false });
  });

  test('fails a swap that looked before it, even if the client has reconnected', async () => {
    const own = await ownServer();
    const client = connect(own);
    const store = memcachedStore(client);
    const old = await put(memcachedStore(connect(own)), 'key', draft('old'));
    await read(store, 'key');
    const looked = holdNextGet(client);
    const late = swap(store, 'key', old.stamp, draft('late')).catch((error) => error);
    await looked.reached;
    await own.restart();
    await until('a new connection', () => read(store, 'key'));
    await put(store, 'key', draft('new'));
    looked.open();
    expect((await late).message).toMatch(/connection .* was lost/);
    expect((await read(store, 'key')).data).toBe('new');
  });
});

describe('the client', () => {
  test('a write between the look and the swap is not overwritten', async () => {
    const client = connect();
    const store = memcachedStore(client);
    await put(store, 'raced', draft('old'));
    const looked = holdNextGet(client);
    const deleting = swap(store, 'raced', UNGUARDED);
    await looked.reached;
    await put(open(), 'raced', draft('guarded', { guarded: true }));
    looked.open();
    expect(await deleting).toMatchObject({ data: 'guarded', wrote: false });
  });

  test.each(['the store', 'the application'])('half a reply is forgotten when %s reconnects', async (who) => {
    const client = connect();
    const store = memcachedStore(client);
    await Promise.all([put(store, 'first', draft('1')), put(store, 'big', draft('x'.repeat(100)))]);
    await put(store, 'second', draft('2'));
    const { socket } = client.nodes[0];
    const deliver = socket.emit.bind(socket);
    vi.spyOn(socket, 'emit').mockImplementation((event, ...rest) => {
      if (event !== 'data') return deliver(event, ...rest);
      socket.destroy();
      return deliver('data', rest[0].subarray(0, who === 'the store' ? -50 : -5));
    });
    await expect(store.read(['first', 'big'])).rejects.toThrow('Connection closed');
    if (who === 'the application') {
      await client.connect();
      // Version 1.7 of the client keeps the half, and the store must notice. Later ones drop it.
      const outcome = await read(store, 'second').catch((error) => error);
      expect(outcome.data ?? outcome.message).toMatch(/^2$|do not fit its commands/);
    }
    expect((await read(store, 'second')).data).toBe('2');
  });

  test('calls that start together open one connection, and a lost reply is not resent', async () => {
    const proxy = await startProxy(server);
    onTestFinished(() => proxy.stop());
    const client = connect(proxy);
    client.retries = 3;
    client.retryOnlyIdempotent = false;
    const store = memcachedStore(client);
    await Promise.all([client.connect(), ...Array.from({ length: 20 }, () => read(store, 'key'))]);
    expect(proxy.connections()).toHaveLength(1);
    const drop = proxy.dropReplies();
    const adding = swap(store, 'once', ABSENT, draft('x')).catch((error) => error);
    await drop.reached;
    drop.release();
    proxy.reset();
    expect(await adding).toBeInstanceOf(Error);
    expect((await read(open(), 'once')).data).toBe('x');
  });

  test('a batch of hits is one command, and a miss three', async () => {
    const client = connect();
    const cache = cacheOn(memcachedStore(client), 'trips');
    const keys = Array.from({ length: 100 }, (_, index) => `${index}`);
    await Promise.all(keys.map((key) => cache.get(key, () => key)));
    const commands = vi.spyOn(client.nodes[0], 'command');
    expect(await Promise.all(keys.map((key) => cache.get(key, () => 'loaded')))).toEqual(keys);
    await cache.get('missing', () => 1);
    expect(commands.mock.calls.map(([text]) => text.split(' ')[0])).toEqual(['get', 'get', 'ms', 'ms']);
  });
});

describe('several servers', () => {
  const names = Array.from({ length: 100 }, (_, index) => `${index * 7919}:name`);

  test('a dead server fails its own names, and none moves', async () => {
    const doomed = await ownServer();
    const client = connect(server, doomed);
    const store = memcachedStore(client);
    await store.read(names, draft('x'));
    await doomed.kill();
    const results = await store.read(names, draft('moved'));
    const isLost = names.map((name) => client.hash.getNodesByKey(name)[0].id === doomed.address);
    expect(new Set(isLost).size).toBe(2);
    expect(results.map((result) => (result instanceof Error ? 'failed' : result.data))).toEqual(
      isLost.map((lost) => (lost ? 'failed' : 'x')),
    );
  });

  test('calls fail while the list of servers differs from the first', async () => {
    const other = await ownServer();
    const client = connect(other, server);
    const store = memcachedStore(client);
    await put(store, 'stays', draft('x'));
    await client.removeNode(other.address);
    await expect(swap(store, 'stays', UNGUARDED)).rejects.toThrow(/servers changed .* new prefix/);
    await client.addNode(other.address);
    expect((await read(store, 'stays')).data).toBe('x');
  });
});

describe('what is refused', () => {
  test('locks', () => {
    expect(() => new Locks({ store: open(), prefix: 'jobs' })).toThrow(/because Memcached evicts/);
  });

  test('clients and options that cannot work', () => {
    const nodes = [server.address];
    expect(() => memcachedStore(server.address)).toThrow(/takes a Memcache client/);
    expect(() => memcachedStore(new Memcache({ nodes, hash: new BroadcastHash() }))).toThrow(/BroadcastHash/);
    const sasl = { username: 'test', password: 'test' };
    expect(() => memcachedStore(new Memcache({ nodes, sasl }))).toThrow(/SASL/);
    expect(() => memcachedStore(connect(), { maxItemBytes: '2m' })).toThrow(/maxItemBytes/);
  });

  test('a server without compare-and-set', async () => {
    const store = memcachedStore(connect(await ownServer('-C')));
    await expect(put(store, 'key', draft('x'))).rejects.toThrow(/-C flag/);
  });

  test("an item over the server's limit, alone in its batch", async () => {
    const store = memcachedStore(connect(), { maxItemBytes: 4 * 2 ** 20 });
    const swaps = ['x', 'x'.repeat(2 ** 21), 'y'].map((data, index) => {
      return { name: `sized${index}`, expected: ABSENT, draft: draft(data) };
    });
    const tooLarge = { message: expect.stringMatching(/too large.*maxItemBytes/) };
    expect(await store.swap(swaps)).toMatchObject([{ wrote: true }, tooLarge, { wrote: true }]);
  });

  test('but not a large item that the server allows', async () => {
    const store = memcachedStore(connect(await ownServer('-I', '2m')), { maxItemBytes: 2 ** 21 });
    expect((await put(store, 'k'.repeat(250), draft('x'.repeat(store.maxDataBytes)))).wrote).toBe(true);
  });
});
