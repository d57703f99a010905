import { redisStore } from '../../../src/index.ts';
import { type OpenedStore, openStore } from '../../support/open-store.ts';
import type { Address } from '../../support/ports.ts';
import { connect, type Target } from '../../support/redis-clients.ts';
import { isRedis } from '../caches.ts';
import type { Setup } from '../plan.ts';

export const LOGIN = { username: 'app', password: 'chaos' };
export const TABLE = 'leasekit';

/** Where workers connect: always to the proxies. */
export interface Access {
  readonly target: Target;
  /** The proxy of each `host:port` that a sentinel may name. */
  readonly proxyOf?: Record<string, Address>;
}

const retry = () => 100;

/**
 * node-redis holds every command for a fixed second after a failed search for the primary, unless it may
 * not search again. Then it does not search after READONLY either, which the periodic scan makes up for.
 */
export const QUICK_SENTINEL = { maxCommandRediscovers: 0, scanInterval: 1000 };

/** What docs/clients.md recommends for a quick recovery. */
function quickSettings({ client, topology }: Setup): object {
  if (client === 'glide') {
    const connectionBackoff = { numberOfRetries: 1, factor: 100, exponentBase: 2 };
    return { connectionBackoff, ...(topology === 'cluster' && { periodicChecks: { duration_in_sec: 1 } }) };
  }
  if (client !== 'node-redis') {
    if (topology === 'cluster') return { clusterRetryStrategy: retry };
    return { retryStrategy: retry, sentinelRetryStrategy: retry };
  }
  const socket = { reconnectStrategy: retry };
  if (topology === 'cluster') {
    return { defaults: { ...LOGIN, socket }, topologyRefreshOnReconnectionAttemptStrategy: 100 };
  }
  return topology === 'sentinel'
    ? { ...QUICK_SENTINEL, nodeClientOptions: { ...LOGIN, socket } }
    : { socket };
}

// biome-ignore lint/suspicious/noExplicitAny: the client's class is chosen at run time
export async function open(setup: Setup, access: Access): Promise<OpenedStore & { client?: any }> {
  const { target, proxyOf } = access;
  if (setup.store === 'postgres') {
    const { postgresStore } = await import('../../../src/postgres.ts');
    const { default: pg } = await import('pg');
    const pool = new pg.Pool({ ...target, user: LOGIN.username, database: 'postgres', max: 4 });
    return { store: postgresStore(pool.on('error', () => {})), close: () => pool.end() };
  }
  if (!isRedis(setup)) return openStore({ kind: setup.store, target, table: TABLE } as never);
  const clientOptions = {
    ...(setup.client === 'glide' && { requestTimeout: 1000 }),
    ...(proxyOf && { [setup.client === 'node-redis' ? 'nodeAddressMap' : 'natMap']: proxyOf }),
    ...(!setup.clientDefaults && quickSettings(setup)),
  };
  const { client, close } = await connect(setup.client, target, { ...LOGIN, clientOptions });
  return { client, close, store: redisStore(client, { restartProtection: setup.subject !== 'unprotected' }) };
}
