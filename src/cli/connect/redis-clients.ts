import { isIP } from 'node:net';
import type { Address } from './address.ts';
import { loadClient } from './packages.ts';

export interface RedisClient {
  /** What `redisStore` takes. */
  readonly native: object;
  /** Runs a command that has one key as its first argument, or none. */
  command(name: string, argument: string): Promise<unknown>;
  close(): unknown;
}

/** A Cluster client hides why it cannot use a node, such as a bad certificate, from the calls that fail. */
export type OnNodeError = (error: unknown) => void;

/** Rejects at the first failure. Once it has connected, the client reconnects by itself. */
type Connect = (address: Address, cluster: boolean) => Promise<RedisClient>;

const CONNECTORS = {
  ioredis: ioConnector,
  iovalkey: ioConnector,
  redis: nodeRedisConnector,
  '@valkey/valkey-glide': glideConnector,
};

/** Loads whichever client is installed. What it returns finds out by itself whether a node is in a Cluster. */
export function redisConnector(address: Address, onNodeError: OnNodeError): () => Promise<RedisClient> {
  // GLIDE has no keyPrefix, and node-redis 5 would ignore it.
  const [name, module] = address.keyPrefix
    ? loadClient('Redis client that takes keyPrefix', ['ioredis', 'iovalkey'] as const)
    : loadClient('Redis client', Object.keys(CONNECTORS) as (keyof typeof CONNECTORS)[]);
  const connect = CONNECTORS[name](module as never, onNodeError);
  return async () => {
    const node = await connect(address, false);
    try {
      await node.command('cluster', 'slots');
    } catch {
      return node;
    }
    await node.close();
    return connect(address, true);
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
  return async (address, cluster) => {
    const { servers, username, password, database, keyPrefix = '' } = address;
    const tls = address.tls ? serverName(address) : undefined;
    const options = { username, password, tls, enableReadyCheck: false };
    const native = cluster
      ? new Cluster([...servers], { redisOptions: options, keyPrefix, lazyConnect: true })
      : new Redis({ ...servers[0], ...options, db: database, keyPrefix, lazyConnect: true });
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
): Connect {
  return async (address, cluster) => {
    const { servers, username, password, database } = address;
    const security = address.tls ? { tls: true as const, ...serverName(address) } : {};
    const socket = { ...servers[0], ...security };
    if (cluster) {
      const native = createCluster({
        rootNodes: [{ socket }],
        defaults: { username, password, socket: security },
      });
      native.on('node-error', onNodeError);
      await Promise.race([firstError(native), native.connect()]);
      return {
        native,
        command: (...args) => native.sendCommand(args[1], false, args),
        close: () => native.destroy(),
      };
    }
    const native = createClient({ socket, username, password, database });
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
  return async ({ servers, tls, username, password, database }, cluster) => {
    const options = {
      addresses: [...servers],
      useTLS: tls,
      credentials: password === undefined ? undefined : { username, password },
      // GLIDE would retry a refused first connection for many seconds. Later ones it retries regardless.
      connectionBackoff: { numberOfRetries: 1, factor: 50, exponentBase: 2 },
      requestTimeout: GLIDE_TIMEOUT_MS,
      advancedConfiguration: { connectionTimeout: GLIDE_TIMEOUT_MS },
    };
    const native = cluster
      ? await GlideClusterClient.createClient(options)
      : await GlideClient.createClient({ ...options, databaseId: database });
    return { native, command: (...args) => native.customCommand(args), close: () => native.close() };
  };
}
