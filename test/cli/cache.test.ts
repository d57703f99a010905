import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { LeaseCache } from '../../src/index.ts';
import { gate } from '../support/gate.ts';
import { startProxy, subscribers } from '../support/proxy.ts';
import { connect } from '../support/redis-clients.ts';
import { startCluster } from '../support/redis-cluster.ts';
import { type RedisServer, startRedis } from '../support/redis-server.ts';
import { until } from '../support/until.ts';
import { installCommand } from './command.ts';

const command = installCommand();
let server: RedisServer;
let prefix: string;

beforeAll(async () => {
  server = await startRedis();
});
afterAll(() => server?.stop());
beforeEach(() => {
  prefix = randomUUID();
});

async function application(options = {}, target = server, keyPrefix?: string) {
  const { client, close } = await connect('ioredis', target, { keyPrefix });
  const cache = new LeaseCache({
    connection: client,
    prefix,
    ttlMs: 600_000,
    storeTimeoutMs: 5000,
    onError() {},
    ...options,
  });
  onTestFinished(() => cache.close().then(close));
  return cache;
}

async function leasekit(name, ...args) {
  const result = await command.leasekit([name, '--prefix', prefix, ...args], {
    env: { LEASEKIT_URL: server.url },
  });
  expect(result).toMatchObject({ code: 0, stderr: '' });
  return result.stdout;
}
const inspect = async (key) => JSON.parse(await leasekit('inspect', '--json', '--', key));

describe('inspect', () => {
  test('shows a value with what is known of it, and changes nothing', async () => {
    const cache = await application({ shape: 'v2', versionOf: (row) => row.version });
    await cache.get('-a key', () => ({ name: 'Ada\x1b[31m', version: 7 }), { tags: ['people'] });
    const keys = await server.command('DBSIZE');
    expect(await inspect('-a key')).toEqual({
      state: 'fresh',
      value: { name: 'Ada\x1b[31m', version: 7 },
      filledAt: expect.stringMatching(/^\d{4}-.*Z$/),
      ttlMs: expect.any(Number),
      tags: ['people'],
      shape: 'v2',
      version: 7,
      writeLeases: [],
    });
    const text = await leasekit('inspect', '--', '-a key');
    expect(text).toMatch(/^state +fresh.*\ntime left +\dm.*\ntags +"people"\n.*name: 'Ada/s);
    expect(text).not.toContain('\x1b');
    expect(await inspect('other')).toEqual({ state: 'absent', ttlMs: 0, tags: [], writeLeases: [] });
    expect(await server.command('DBSIZE')).toBe(keys);
  });

  test("shows what JSON lacks, and the application's own types", async () => {
    const asText = (type) => ({
      is: (value) => value instanceof type,
      encode: String,
      decode: (text) => new type(text),
    });
    const cache = await application({
      types: { 'Web address': asText(URL), RegExp: asText(RegExp) },
      versionOf: () => 2n ** 70n,
    });
    await cache.get('rich', () => [
      new Date(0),
      2n ** 64n,
      new Map([[1, new Set([new URL('https://example.com/')])]]),
      /a/,
      Buffer.from('hi'),
      new Int8Array([-1]),
      Number.NaN,
      { missing: undefined, $type: 'mine' },
    ]);
    const tagged = ($type, value?) => ({ $type, value });
    const { state, value, version } = await inspect('rich');
    expect([state, version]).toEqual(['fresh', tagged('BigInt', String(2n ** 70n))]);
    expect(value).toEqual([
      tagged('Date', '1970-01-01T00:00:00.000Z'),
      tagged('BigInt', '18446744073709551616'),
      tagged('Map', [[1, tagged('Set', [tagged('Web address', 'https://example.com/')])]]),
      tagged('RegExp', '/a/'),
      tagged('Buffer', 'aGk='),
      tagged('Int8Array', [-1]),
      tagged('Number', 'NaN'),
      tagged('Object', { missing: tagged('undefined'), $type: 'mine' }),
    ]);
    expect(await leasekit('inspect', 'rich')).toContain('Web address');
  });

  test('prints a large value whole into a pipe', async () => {
    const value = 'x'.repeat(2_000_000);
    await (await application()).get('large', () => value);
    expect((await inspect('large')).value).toHaveLength(value.length);
  });

  test('shows leases, and a damaged record', async () => {
    const cache = await application({ leaseMs: 20_000 });
    await cache.get(
      'key',
      async () => expect(await leasekit('inspect', 'key')).toMatch(/load lease +[\d.]+s left/) && 1,
    );
    await cache.write('key', async () => expect((await inspect('key')).writeLeases).toHaveLength(1));
    await cache.get('key', () => 1);
    const [name] = await server.command('KEYS', `${prefix}*key`);
    await server.command('SET', name, 'rubbish');
    expect((await inspect('key')).state).toBe('damaged');
  });
});

describe('invalidate', () => {
  test('drops the keys and tags that it names, and no others', async () => {
    const cache = await application();
    const readAll = (value) =>
      Promise.all([...'abcde'].map((key) => cache.get(key, () => value, { tags: [`tag-${key}`] })));
    await readAll('old');
    expect(await leasekit('invalidate', 'a', 'b', '--tag', 'tag-c')).toContain(
      'Invalidated 2 keys and 1 tag',
    );
    expect(JSON.parse(await leasekit('invalidate', '--tag', 'tag-d', '--json'))).toEqual({
      prefix,
      keys: [],
      tags: ['tag-d'],
    });
    expect(await readAll('new')).toEqual(['new', 'new', 'new', 'new', 'old']);
  });

  test('refuses the fill of a load that was under way', async () => {
    const cache = await application();
    const loading = gate();
    const slow = cache.read('key', () => loading.wait().then(() => 'old'));
    await loading.reached;
    await leasekit('invalidate', 'key');
    loading.open();
    expect((await slow).source).toBe('lost');
  });

  test.each([
    ['key', ['key'], false],
    ['tag', ['--tag', 'group'], false],
    ['key, after the member list is lost', ['key'], true],
  ])('waits out a memory tier that cannot hear of a %s', async (_what, args, losesList) => {
    const proxy = await startProxy(server);
    const cache = await application({ memory: true, storeTimeoutMs: 1000 }, proxy);
    onTestFinished(() => proxy.stop());
    const read = (value) => cache.read('key', () => value, { tags: ['group'] });
    await until('a memory hit', async () => (await read('old')).source === 'memory');
    proxy.silence(losesList ? undefined : subscribers);
    if (losesList) await server.command('FLUSHALL');
    await leasekit('invalidate', ...args);
    expect((await read('new')).value).toBe('new');
  });

  test('is safe for an application with versions and replicas, without being told of them', async () => {
    const cache = await application({ versionOf: (row) => row.version, replicaLagMs: 30_000 });
    await leasekit('invalidate', 'late', 'lagging');
    expect(await cache.set('late', { version: 1 })).toBe(false);
    expect(
      await cache.get('lagging', ({ recentlyChanged }) => ({ version: 1, recentlyChanged })),
    ).toMatchObject({ recentlyChanged: true });
  });

  test('goes unnoticed by an application that has neither', async () => {
    const cache = await application();
    const read = () => cache.read('key', ({ recentlyChanged }) => recentlyChanged);
    await leasekit('invalidate', 'key');
    expect(await read()).toMatchObject({ value: false, source: 'filled' });
    await cache.invalidate('key');
    await cache.write('key', () => {});
    expect(await read()).toMatchObject({ value: false, source: 'filled' });
    expect(cache.stats().errors).toBe(0);
  });

  test('leaves precautions that a plain application keeps, but does not renew', async () => {
    const [plain, careful] = [await application(), await application({ versionOf: (row) => row.version })];
    await leasekit('invalidate', 'key');
    await plain.invalidate('key');
    const [name] = await server.command('KEYS', `${prefix}:c*key`);
    // A marker that has just been renewed would have a negative time, counted from its write.
    expect(await server.command('GET', name)).toMatch(
      /"unversioned":{"until":\d[^}]*"precaution":true},"changed":{"until":\d[^}]*"precaution":true}/,
    );
    expect(await careful.set('key', { version: 1 })).toBe(false);
  });

  test('does not hide a real mismatch', async () => {
    const plain = await application();
    const careful = await application({ versionOf: (row) => row.version, replicaLagMs: 30_000 });
    await careful.invalidate('before');
    await leasekit('invalidate', 'before', 'after');
    await careful.invalidate('after');
    for (const key of ['before', 'after']) {
      expect(await plain.get(key, ({ recentlyChanged }) => recentlyChanged)).toBe(true);
    }
    expect(plain.stats().errors).toBe(4);
  });

  test('tells memory tiers of its keys though a tag fails', async () => {
    const cluster = await startCluster();
    onTestFinished(cluster.stop);
    const cache = await application({ memory: true }, cluster);
    const holds = (node, name) =>
      node.command('EXISTS', `${prefix}:${name}`).then(
        () => true,
        () => false,
      );
    const nodeOf = async (name) =>
      (await Promise.all(cluster.nodes.map((node) => holds(node, name)))).indexOf(true);
    const healthy = await nodeOf('g#members');
    let [key, tag] = [0, 0];
    while ((await nodeOf(`c#${key}`)) !== healthy) key++;
    while ((await nodeOf(`u#${tag}`)) === healthy) tag++;
    await until('a memory hit', async () => (await cache.read(`${key}`, () => 'old')).source === 'memory');
    await cluster.nodes[await nodeOf(`u#${tag}`)].command('CONFIG', 'SET', 'min-replicas-to-write', 1);
    const { url } = cluster.nodes[healthy];
    const args = ['invalidate', `${key}`, '--tag', `${tag}`, '--prefix', prefix, '--url', url];
    expect(await command.leasekit(args)).toMatchObject({
      code: 69,
      stderr: expect.stringContaining('NOREPLICAS'),
    });
    expect(await cache.get(`${key}`, () => 'new')).toBe('new');
  });

  test("follows a client's keyPrefix", async () => {
    const cache = await application({}, server, '{app}:');
    await cache.get('key', () => 'old');
    await leasekit('invalidate', 'key', '--url', `${server.url}?keyPrefix={app}:`);
    expect(await cache.get('key', () => 'new')).toBe('new');
  });
});
