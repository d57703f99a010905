import { isIP } from 'node:net';
import type { Address } from './address.ts';
import { loadClient } from './packages.ts';
import type { Target } from './target.ts';

export interface RedisClient {
  /** What `redisStore` takes. */
  readonly native: object;
  /** Runs a command that has one key as its first argument, or none. */
  command(name: string, argument: string): Promise<unknown>;
  close(): unknown;
}

/** A Cluster client hides why it cannot use a node, such as a bad certificate, from the calls that fail. */
export type OnNodeError = (error: unknown) => void;

/**
 * Rejects at the first failure. Once it has connected, the client reconnects by itself, and if it can, also
 * when an answer takes longer than `timeoutMs`.
 */
type Connect = (address: Address, cluster: boolean, timeoutMs: number) => Promise<RedisClient>;

/** The clients' own back-offs can outlast a lease. */
const RECONNECT_MS = 100;
/** A primary that hangs keeps its connections open, so only asking shows that it was replaced. */
const LAYOUT_REFRESH_MS = 1000;

const CONNECTORS = {
  ioredis: ioConnector,
  iovalkey: ioConnector,
  redis: nodeRedisConnector,
  '@valkey/valkey-glide': glideConnector,
};

/** Loads whichever client is installed. What it returns finds out by itself whether a node is in a Cluster. */
export function redisConnector(target: Target, onNodeError: OnNodeError): () => Promise<RedisClient> {
  const { address, timeoutMs, callTimeoutMs = timeoutMs } = target;
  // GLIDE has no keyPrefix, and node-redis 5 would ignore it.
  const [name, module, version] = address.keyPrefix
    ? loadClient('Redis client that takes keyPrefix', ['ioredis', 'iovalkey'] as const)
    : loadClient('Redis client', Object.keys(CONNECTORS) as (keyof typeof CONNECTORS)[]);
  const connect = CONNECTORS[name](module as never, onNodeError, version);
  return async () => {
    // The first answer may take all of the time for connecting, however little a call has.
    const node = await connect(address, false, timeoutMs);
    const cluster = await node.command('cluster', 'slots').then(
      () => true,
      () => false,
    );
    if (!cluster && callTimeoutMs === timeoutMs) return node;
    await node.close();
    return connect(address, cluster, callTimeoutMs);
  };
}

/** Hosted servers choose their certificate by the name that the client asks for. */
function serverName({ servers: [{ host }] }: Address): { servername?: string } {
  return isIP(host) ? {} : { servername: host };
}

/** The listener stays, so that later errors reach only the calls that they fail. */
function firstError(client: {
  on(event: 'error', listener: (error: Error) => void): unknown;
}): Promise<never> {
  return new Promise((_resolve, reject) => client.on('error', reject));
}

function ioConnector({ Redis, Cluster }: typeof import('ioredis'), onNodeError: OnNodeError): Connect {
  return async (address, cluster, timeoutMs) => {
    const { servers, username, password, database, keyPrefix = '' } = address;
    const tls = address.tls ? serverName(address) : undefined;
    const options = {
      username,
      password,
      tls,
      db: database,
      enableReadyCheck: false,
      socketTimeout: timeoutMs,
    };
    const native = cluster
      ? new Cluster([...servers], {
          redisOptions: options,
          keyPrefix,
          lazyConnect: true,
          clusterRetryStrategy: () => RECONNECT_MS,
          slotsRefreshInterval: LAYOUT_REFRESH_MS,
        })
      : new Redis({
          ...servers[0],
          ...options,
          keyPrefix,
          lazyConnect: true,
          retryStrategy: () => RECONNECT_MS,
          // The default of 20 would give a call up before its deadline.
          maxRetriesPerRequest: Math.ceil(timeoutMs / RECONNECT_MS),
        });
    if (native instanceof Cluster) native.on('node error', onNodeError);
    const failed = firstError(native);
    await Promise.race([failed, native.connect()]);
    // A refused login or SELECT shows only after the connection has been called ready.
    await Promise.race([failed, native.ping().catch(unlessForbidden)]);
    return {
      native,
      command: (name, argument) => native.call(name, argument),
      close: () => native.disconnect(),
    };
  };
}

function unlessForbidden(error: Error): void {
  if (!error.message.startsWith('NOPERM')) throw error;
}

function nodeRedisConnector(
  { createClient, createCluster }: typeof import('redis'),
  onNodeError: OnNodeError,
  version: () => string,
): Connect {
  // 5.8 stops reconnecting after a time-out in its handshake, and 6.4 is known to go on.
  const mayTimeOut = version().localeCompare('6.4', 'en', { numeric: true }) >= 0;
  return async (address, cluster, timeoutMs) => {
    const { servers, username, password, database } = address;
    const security = address.tls ? { tls: true as const, ...serverName(address) } : {};
    const socketTimeout = mayTimeOut ? timeoutMs : undefined;
    const anySocket = { ...security, reconnectStrategy: () => RECONNECT_MS, socketTimeout };
    const socket = { ...servers[0], ...anySocket };
    // Its socketTimeout also ends a connection that is merely idle.
    const options = {
      username,
      password,
      database,
      pingInterval: socketTimeout && Math.ceil(socketTimeout / 3),
    };
    if (cluster) {
      const native = createCluster({
        rootNodes: [{ socket }],
        defaults: { ...options, socket: anySocket },
        topologyRefreshOnReconnectionAttemptStrategy: RECONNECT_MS,
      });
      native.on('node-error', onNodeError);
      await Promise.race([firstError(native), native.connect()]);
      return {
        native,
        command: (...args) => native.sendCommand(args[1], false, args),
        close: () => native.destroy(),
      };
    }
    const native = createClient({ ...options, socket });
    await Promise.race([firstError(native), native.connect()]);
    return { native, command: (...args) => native.sendCommand(args), close: () => native.destroy() };
  };
}

/** Deadlines are the caller's; GLIDE's own default of 250 ms would cut in first. */
const GLIDE_TIMEOUT_MS = 60_000;

function glideConnector({
  GlideClient,
  GlideClusterClient,
  Logger,
}: typeof import('@valkey/valkey-glide')): Connect {
  // It would log to stdout, which belongs to --json and to the command under the lock.
  Logger.init('off');
  return async ({ servers, tls, username, password, database }, cluster, timeoutMs) => {
    const options = {
      addresses: [...servers],
      useTLS: tls,
      databaseId: database,
      credentials: password === undefined ? undefined : { username, password },
      // GLIDE would retry a refused first connection for many seconds. Later ones it retries regardless.
      connectionBackoff: { numberOfRetries: 1, factor: 50, exponentBase: 2 },
      requestTimeout: GLIDE_TIMEOUT_MS,
      advancedConfiguration: { connectionTimeout: timeoutMs },
    };
    const native = cluster
      ? await GlideClusterClient.createClient({
          ...options,
          periodicChecks: { duration_in_sec: LAYOUT_REFRESH_MS / 1000 },
        })
      : await GlideClient.createClient(options);
    return { native, command: (...args) => native.customCommand(args), close: () => native.close() };
  };
}
