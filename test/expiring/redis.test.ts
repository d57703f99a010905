import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { redisStore } from '../../src/stores/redis/store.ts';
import { gate } from '../support/gate.ts';
import { startProxy } from '../support/proxy.ts';
import { connect } from '../support/redis-clients.ts';
import { type RedisServer, startRedis } from '../support/redis-server.ts';
import { uniquePrefix } from '../support/stores.ts';
import { until } from '../support/until.ts';
import { interceptor, mapOn } from './helpers.ts';

let server: RedisServer;
beforeAll(async () => {
  server = await startRedis();
});
afterAll(() => server.stop());

async function open(target, options) {
  const { client, close } = await connect('ioredis', target);
  onTestFinished(close);
  return mapOn(redisStore(client), options);
}

async function throughProxy(options) {
  const proxy = await startProxy(server);
  onTestFinished(() => proxy.stop());
  return { proxy, map: await open(proxy, options) };
}

test('counts once when ioredis resends after another process has counted', async () => {
  const prefix = uniquePrefix();
  const [{ proxy, map }, other] = [await throughProxy({ prefix }), await open(server, { prefix })];
  await map.increment('warm');
  const lost = proxy.dropReplies();
  const counting = map.increment('k');
  await lost.reached;
  expect((await other.increment('k')).count).toBe(2);
  lost.release();
  proxy.reset();
  expect((await counting).count).toBe(1);
  expect(await other.get('k')).toBe(2);
});

test('rejects while the store is silent, and recovers by itself', async () => {
  const { proxy, map } = await throughProxy({ storeTimeoutMs: 500 });
  await until('the first write', () => map.set('k', 'code').then(() => true));
  const silence = proxy.silence();
  const results = await Promise.allSettled([map.get('k'), map.increment('n'), map.delete('other')]);
  expect(results.map(({ reason }) => reason?.code)).toEqual(Array(3).fill('STORE_TIMEOUT'));
  silence.release();
  expect(await until('recovery', () => map.get('k'))).toBe('code');
});

test('a set that timed out does not land after a later delete', async () => {
  const { client, close } = await connect('ioredis', server);
  onTestFinished(close);
  const { wrap, beforeSwap } = interceptor();
  const store = wrap(redisStore(client));
  const swap = vi.spyOn(store, 'swap');
  const map = mapOn(store, { storeTimeoutMs: 1500 });
  const delayed = gate();
  beforeSwap(delayed.wait);
  await expect(map.set('login', 'user')).rejects.toMatchObject({ code: 'STORE_TIMEOUT' });
  expect(await until('recovery', async () => [await map.delete('login')])).toEqual([false]);
  delayed.open();
  await swap.mock.results[0].value;
  expect(await map.get('login')).toBeUndefined();
});

test('a full server that refused a set still lets other keys be deleted', async () => {
  const map = await open(server, {});
  await map.set('login', 'user');
  await server.command('CONFIG', 'SET', 'maxmemory', '1');
  onTestFinished(async () => void (await server.command('CONFIG', 'SET', 'maxmemory', '0')));
  await expect(map.set('new', 'user')).rejects.toThrow('full');
  expect([await map.delete('absent'), await map.delete('login')]).toEqual([false, true]);
});

test('keeps records across a restart from a snapshot', async () => {
  const map = await open(server, {});
  await map.set('login', 'user');
  await map.increment('count');
  await server.command('SAVE');
  await server.restart();
  expect(await until('the reconnect', () => map.get('login'))).toBe('user');
  expect((await map.increment('count')).count).toBe(2);
  expect(await map.take('login')).toBe('user');
});
