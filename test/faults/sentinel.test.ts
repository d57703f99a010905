// Why node-redis on Sentinel needs each of the two settings that the manual gives it.
import { expect, test } from 'vitest';
import { open, put, started } from '../stores/redis/setups.ts';
import { startProxy } from '../support/proxy.ts';
import { startSentinel } from '../support/redis-sentinel.ts';
import { isPrimary } from '../support/redis-server.ts';
import { until } from '../support/until.ts';
import { QUICK_SENTINEL } from './worker/connect.ts';

const NEVER_MS = 600_000;

test('a restarted primary is used again while its sentinel still calls it disconnected', async () => {
  const set = await started(startSentinel({ sentinels: 1 }));
  const [sentinel] = set.sentinels;
  const { store } = await open('node-redis', set, { clientOptions: QUICK_SENTINEL });
  const isFlagged = async () =>
    /disconnected/.test(String(await sentinel.command('SENTINEL', 'MASTER', set.name)));
  await sentinel.command('SENTINEL', 'SET', set.name, 'down-after-milliseconds', NEVER_MS);
  // A sentinel connects again only once in this period, which is normally a second.
  await sentinel.command('SENTINEL', 'DEBUG', 'ping-period', NEVER_MS);
  await set.primary.kill();
  await until('the sentinel to notice', isFlagged);

  let failure = undefined as Error | undefined;
  store.read(['key']).catch((error) => {
    failure = error;
  });
  await expect.poll(() => failure?.message).toMatch(/no valid master/);
  await set.primary.restart();
  await until('a read', () => store.read(['key']));
  expect(await isFlagged()).toBe(true);
});

test('a client that missed a failover leaves the demoted primary', async () => {
  const set = await started(startSentinel({ sentinels: 1 }));
  const proxy = await started(startProxy(set.sentinels[0]));
  const target = { name: set.name, sentinels: [proxy] };
  const { store } = await open('node-redis', target, { clientOptions: QUICK_SENTINEL });
  const outage = proxy.refuse();
  await set.failover();
  await set.primary.command('REPLICAOF', set.replica.host, set.replica.port);
  await until('the replica to take over', () => isPrimary(set.replica));
  // A read that meets one of the client's periodic scans gets that scan's failure instead.
  await expect.poll(() => store.read(['key']).catch(String), { timeout: 10_000 }).toMatch(/READONLY/);

  outage.release();
  await until('a write', () => store.swap([put('key', 'value')]));
  expect(await set.replica.command('EXISTS', 'key')).toBe(1);
});
