import { once } from 'node:events';
import type { Certificate } from './certificates.ts';
import type { Address } from './ports.ts';

export const clientNames = ['ioredis', 'iovalkey', 'node-redis', 'glide'] as const;
export type ClientName = (typeof clientNames)[number];

/** One node, a cluster or a sentinel set. What the `start…` functions return fits as it is. */
export type Target = Address | { nodes: Address[] } | { sentinels: Address[]; name: string };

export interface ConnectOptions {
  /** GLIDE has none. */
  keyPrefix?: string;
  username?: string;
  password?: string;
  /** GLIDE takes only `ca`. */
  tls?: Partial<Certificate['pem']>;
  /** Merged into the options of the client's constructor. */
  clientOptions?: Record<string, unknown>;
  /** Hears the client's 'error' events, which are otherwise dropped. */
  onError?: (error: Error) => void;
}

export interface Connection {
  // biome-ignore lint/suspicious/noExplicitAny: one of ten client classes, chosen at run time
  client: any;
  /** Drops the connection at once, even if the server is silent. Safe to call twice. */
  close(): Promise<void>;
}

const address = ({ host, port }: Address): Address => ({ host, port });
const ignore = () => {};

async function connectIo(
  { Redis, Cluster }: Pick<typeof import('ioredis'), 'Redis' | 'Cluster'>,
  target: Target,
  { keyPrefix = '', username, password, tls, clientOptions, onError = ignore }: ConnectOptions,
): Promise<Connection> {
  const common = { keyPrefix, username, password, tls, ...clientOptions };
  const client =
    'nodes' in target
      ? new Cluster(target.nodes.map(address), {
          keyPrefix,
          redisOptions: { username, password, tls },
          ...clientOptions,
        })
      : 'sentinels' in target
        ? new Redis({
            sentinels: target.sentinels.map(address),
            name: target.name,
            ...(tls && { sentinelTLS: tls, enableTLSForSentinelMode: true }),
            ...common,
          })
        : new Redis({ ...address(target), ...common });
  client.on('error', onError);
  const close = async () => client.disconnect();
  if (clientOptions?.lazyConnect) return { client, close };
  return ready({ client, close }, once(client, 'ready'));
}

async function connectNodeRedis(target: Target, options: ConnectOptions): Promise<Connection> {
  const { createClient, createCluster, createSentinel } = await import('redis');
  const { keyPrefix, username, password, clientOptions, onError = ignore } = options;
  const security = options.tls && { socket: { tls: true as const, ...options.tls } };
  const login = { username, password, ...security };
  const common = { keyPrefix, ...clientOptions };
  const client =
    'nodes' in target
      ? createCluster({
          rootNodes: target.nodes.map((node) => ({ socket: { ...address(node), ...security?.socket } })),
          defaults: login,
          ...common,
        })
      : 'sentinels' in target
        ? createSentinel({
            name: target.name,
            sentinelRootNodes: target.sentinels.map(address),
            nodeClientOptions: login,
            sentinelClientOptions: security,
            ...common,
          })
        : createClient({
            ...login,
            ...common,
            socket: { ...address(target), ...security?.socket, ...(clientOptions?.socket as object) },
          });
  client.on('error', onError);
  const close = async () => {
    if (client.isOpen) await client.destroy();
  };
  // node-redis retries a failed first connection for ever; its 'error' event is the only sign.
  return ready({ client, close }, Promise.race([once(client, 'never'), client.connect()]));
}

async function connectGlide(target: Target, options: ConnectOptions): Promise<Connection> {
  const { keyPrefix, username, password, tls, clientOptions } = options;
  if ('sentinels' in target) throw new Error('GLIDE does not support Sentinel');
  if (keyPrefix) throw new Error('GLIDE has no keyPrefix');
  const { GlideClient, GlideClusterClient, Logger } = await import('@valkey/valkey-glide');
  Logger.init('off');
  const client = await ('nodes' in target ? GlideClusterClient : GlideClient).createClient({
    addresses: ('nodes' in target ? target.nodes : [target]).map(address),
    credentials: password === undefined ? undefined : { username, password },
    useTLS: tls !== undefined,
    // The defaults, 250 ms and 2 s, trip on a busy machine.
    requestTimeout: 5000,
    advancedConfiguration: {
      connectionTimeout: 10_000,
      tlsAdvancedConfiguration: tls && { rootCertificates: tls.ca },
    },
    ...clientOptions,
  });
  return { client, close: async () => client.close() };
}

async function ready(connection: Connection, connecting: Promise<unknown>): Promise<Connection> {
  try {
    await connecting;
    return connection;
  } catch (error) {
    await connection.close();
    throw error;
  }
}

/** Gives a connected client, or rejects with its first error. Only the named client's package is loaded. */
export async function connect(
  name: ClientName,
  target: Target,
  options: ConnectOptions = {},
): Promise<Connection> {
  switch (name) {
    case 'ioredis':
      return connectIo(await import('ioredis'), target, options);
    case 'iovalkey':
      return connectIo((await import('iovalkey')) as never, target, options);
    case 'node-redis':
      return connectNodeRedis(target, options);
    case 'glide':
      return connectGlide(target, options);
    default:
      throw new Error(`Unknown client "${name}". Choose from: ${clientNames.join(', ')}`);
  }
}
