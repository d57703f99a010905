import { LeaseCache } from '../../src/index.ts';
import { connect } from '../support/redis-clients.ts';
import { until } from '../support/until.ts';

const { clientName, target, options } = JSON.parse(process.argv[2]);
const { client, close } = await connect(clientName, target, options);
const settings = { prefix: clientName, ttlMs: 60_000, storeTimeoutMs: 10_000, memory: true };
const cache = new LeaseCache({ connection: client, ...settings, onError() {} });
await until('a hit in memory', async () => (await cache.read('key', () => 1)).source === 'memory');
await cache.close();
await close();
