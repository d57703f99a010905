import { Deferred } from '../../../common/deferred.ts';
import { anyNode, type Driver, emptyWrite, type Link, type LinkEvents, prefixText } from '../driver.ts';

interface CredentialsProvider {
  readonly type: string;
  /** These two only on one that streams. */
  subscribe(listener: object): Promise<[credentials: object, subscription: { dispose(): void }]>;
  onReAuthenticationError(error: unknown): void;
}

/** A node-redis client, pool, Sentinel client or Cluster client. */
export interface NodeRedisClient {
  readonly isOpen: boolean;
  readonly _keyPrefix?: string | Buffer;
  readonly _commandOptions?: object;
  readonly options?: {
    readonly socket?: object;
    readonly commandOptions?: object;
    readonly credentialsProvider?: CredentialsProvider;
  };
  /** Only on a cluster. */
  readonly masters?: readonly unknown[];
  nodeClient(node: unknown): NodeRedisClient | Promise<NodeRedisClient>;
  /** Only with Sentinel. */
  readonly getMasterNode?: unknown;
  _execute<T>(isReadonly: boolean, task: (client: NodeRedisClient) => T): Promise<T>;
  /** Only on a pool. */
  execute?<T>(task: (client: NodeRedisClient) => T): Promise<T>;
  sendCommand(...args: unknown[]): Promise<unknown>;
  duplicate(overrides: object): NodeRedisClient;
  connect(): Promise<unknown>;
  destroy(): void;
  unref(): void;
  subscribe(channel: string, listener: (message: string, channel: string) => void): Promise<unknown>;
  unsubscribe(channel: string): Promise<unknown>;
  on(event: string, listener: (cause: unknown) => void): unknown;
}

/** Overrides what the client's own command options would do to our replies and their order. */
const COMMAND_OPTIONS = { typeMapping: {}, asap: false };
const NOT_CONNECTED = 'the node-redis client is closed, or was never connected. Await its connect() first.';

export function isNodeRedisClient(client: Partial<NodeRedisClient>): client is NodeRedisClient {
  const canLink = Boolean(client.duplicate ?? client.execute ?? client.getMasterNode);
  return canLink && typeof client.sendCommand === 'function' && typeof client.isOpen === 'boolean';
}

export function nodeRedisDriver(client: NodeRedisClient): Driver {
  const keyPrefix = prefixText(client._keyPrefix);
  const isCluster = 'masters' in client;
  // Merging options costs the client a sixth of a lone call, so it gets none that would change nothing.
  const options = hasPlainReplies(client) ? undefined : COMMAND_OPTIONS;
  const send = (args: string[], key?: string): Promise<unknown> => {
    if (!client.isOpen) return Promise.reject(new Error(NOT_CONNECTED));
    // `false` says that the command is not read-only, which keeps it from replicas.
    if (isCluster) return client.sendCommand(key, false, args, COMMAND_OPTIONS);
    if (client.getMasterNode) return client.sendCommand(false, args, COMMAND_OPTIONS);
    return client.sendCommand(args, options);
  };
  // Unlike the typed methods, sendCommand adds no prefix.
  const prefixed = (names: readonly string[]): readonly string[] =>
    keyPrefix ? names.map((name) => keyPrefix + name) : names;
  return {
    keyPrefix,
    isCluster,
    isClosed: () => !client.isOpen,
    evaluate(command, script, names, args, steer) {
      const keys = prefixed(names);
      return send([command, script, String(keys.length)].concat(keys, args), keys[0] ?? steer);
    },
    seekPrimary: isCluster ? (name) => send(emptyWrite(keyPrefix + name), keyPrefix + name) : undefined,
    getAll: isCluster ? undefined : (names) => send(['MGET', ...prefixed(names)]),
    sendToPrimary: isCluster ? undefined : (command, args) => send([command, ...args]),
    createLink: (events) => createLink(client, events),
  };
}

function hasPlainReplies({ _commandOptions, options, execute }: NodeRedisClient): boolean {
  const given = { ...options?.commandOptions, ..._commandOptions };
  return !!_commandOptions && !execute && !Object.keys(COMMAND_OPTIONS).some((name) => name in given);
}

/** Copies the client of one node. A copy of a whole Sentinel client cannot be closed while it connects. */
async function duplicate(client: NodeRedisClient, closed: Promise<void>): Promise<NodeRedisClient> {
  const copy = (node: NodeRedisClient): Promise<NodeRedisClient> => duplicate(node, closed);
  if (client.masters) return copy(await client.nodeClient(anyNode(client.masters)));
  if (client.getMasterNode) return client._execute(false, copy);
  if (client.execute) return client.execute(copy);
  return client.duplicate({
    socket: { ...client.options?.socket, reconnectStrategy: false, socketTimeout: undefined },
    credentialsProvider: heardUntil(closed, client.options?.credentialsProvider),
    clientSideCache: undefined,
    commandOptions: undefined,
    commandsQueueMaxLength: undefined,
  });
}

/**
 * A client that has lost its connection for good stays subscribed to a stream of credentials, and older
 * versions cannot be made to leave. It would fail at each rotation, and keep the provider's timer running.
 */
function heardUntil(closed: Promise<void>, provider?: CredentialsProvider): CredentialsProvider | undefined {
  if (provider?.type !== 'streaming-credentials-provider') return provider;
  return {
    type: provider.type,
    onReAuthenticationError: (error) => provider.onReAuthenticationError(error),
    async subscribe(listener) {
      const [credentials, subscription] = await provider.subscribe(listener);
      closed.then(() => subscription.dispose()).catch(() => {});
      return [credentials, { dispose() {} }];
    },
  };
}

async function createLink(client: NodeRedisClient, events: LinkEvents): Promise<Link> {
  const closed = new Deferred<void>();
  const link = await duplicate(client, closed.promise);
  const listener = (message: string, channel: string): void => events.message(channel, message);
  // Older versions lose track of a socket that is destroyed while it dials, and leave it connected.
  const dialled = new Promise((resolve) => link.on('connect', resolve));
  link.on('error', events.lost);
  link.unref();
  return {
    connect: () => link.connect(),
    subscribe: (channel) => link.subscribe(channel, listener),
    unsubscribe: (channel) => link.unsubscribe(channel),
    close() {
      closed.resolve();
      // A lost client stays in node-redis's metrics until it is destroyed, at which older versions throw.
      (link.isOpen ? dialled : closed.promise).then(() => link.destroy()).catch(() => {});
    },
  };
}
