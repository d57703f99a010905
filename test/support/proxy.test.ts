import { once } from 'node:events';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { startProxy, subscribers } from './proxy.ts';
import { connect } from './redis-clients.ts';
import { startRedis } from './redis-server.ts';

let server: Awaited<ReturnType<typeof startRedis>>;
let proxy: Awaited<ReturnType<typeof startProxy>>;
let client: Awaited<ReturnType<typeof connect>>['client'];

beforeAll(async () => {
  server = await startRedis();
});
afterAll(() => server.stop());
beforeEach(async () => {
  await server.command('FLUSHALL');
  proxy = await startProxy(server);
  ({ client } = await connect('ioredis', proxy));
});
afterEach(async () => {
  client.disconnect();
  await proxy.stop();
});

test.each([
  ['holdRequests', null],
  ['silence', null],
  ['holdReplies', '1'],
])('%s keeps a call pending until released', async (fault, storedMeanwhile) => {
  const hold = proxy[fault]();
  const call = client.incr('n');
  await hold.reached;
  expect(await server.command('GET', 'n')).toBe(storedMeanwhile);
  expect(await Promise.race([call, 'pending'])).toBe('pending');
  hold.release();
  expect(await call).toBe(1);
});

test('a dropped reply and a reset make ioredis run its command twice', async () => {
  const drop = proxy.dropReplies();
  const call = client.incr('n');
  await drop.reached;
  drop.release();
  proxy.reset();
  expect(await call).toBe(2);
});

test('a delay holds replies back and keeps their order', async () => {
  proxy.delay(50);
  const start = performance.now();
  expect(await Promise.all([client.incr('n'), client.incr('n')])).toEqual([1, 2]);
  expect(performance.now() - start).toBeGreaterThanOrEqual(50);
});

test('connections fail while refused, and work once restored', async () => {
  proxy.refuse();
  await expect(connect('node-redis', proxy)).rejects.toThrow();
  proxy.restore();
  expect(await client.ping()).toBe('PONG');
});

test('a fault on subscribers spares other connections', async () => {
  const subscriber = await connect('ioredis', proxy);
  await subscriber.client.subscribe('news');
  const silence = proxy.silence(subscribers);
  expect(await client.publish('news', 'late')).toBe(1);
  await silence.reached;
  const heard = once(subscriber.client, 'message');
  silence.release();
  expect(await heard).toEqual(['news', 'late']);
  await subscriber.close();
});
