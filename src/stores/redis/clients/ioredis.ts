import { anyNode, type Driver, emptyWrite, type Link, type LinkEvents, prefixText } from '../driver.ts';
import { isSplitSlot, slotOf } from '../slots.ts';

/** ioredis or its fork iovalkey: one node, Sentinel or Cluster. */
export interface IoClient {
  readonly status: string;
  readonly isCluster: boolean;
  readonly manuallyClosing?: boolean;
  readonly options: { readonly keyPrefix?: string | Buffer; readonly enableAutoPipelining?: boolean };
  call(command: string, args: string[]): Promise<unknown>;
  sendCommand(command: IoCommand): unknown;
  nodes(role: 'master'): IoClient[];
  duplicate(overrides: object): IoClient;
  connect(): Promise<void>;
  disconnect(): void;
  subscribe(channel: string): Promise<unknown>;
  unsubscribe(channel: string): Promise<unknown>;
  on(event: string, listener: (...args: never[]) => void): unknown;
}

/** What is used of the object that `call` makes. */
interface IoCommand {
  toWritable(socket: unknown): string | Buffer;
  reject(error: Error): void;
}

type Caller = Pick<IoClient, 'call'>;

/** In UTF-8 it may reach the lowest client-query-buffer-limit, 1 MB. */
const LARGE_REQUEST_CHARACTERS = 300_000;
const PING = '*1\r\n$4\r\nPING\r\n';

const LIVE_STATUSES = ['connecting', 'connect', 'ready'];

/** The link never reconnects by itself: these clients say "ready" before they have subscribed again. */
const LINK_OPTIONS = {
  lazyConnect: true,
  retryStrategy: null,
  sentinelRetryStrategy: null,
  enableReadyCheck: false,
  enableAutoPipelining: false,
  enableOfflineQueue: true,
  disconnectTimeout: 0,
  socketTimeout: undefined,
};

export function isIoClient(client: Partial<IoClient>): client is IoClient {
  return typeof client.call === 'function' && typeof client.duplicate === 'function' && 'status' in client;
}

export function ioDriver(client: IoClient): Driver {
  const caller = client.isCluster && client.options.enableAutoPipelining ? unpipelined(client) : client;
  const callerFor = (keys: readonly string[], args: readonly string[], steer: string | undefined): Caller => {
    if (steer !== undefined) return unpipelined(client, slotOf(steer));
    if (client.isCluster) return keys.length > 1 ? failingOnSplitSlot(client) : caller;
    if (!isLarge(args)) return caller;
    return resendingOnce(client, 'a large request, which may exceed client-query-buffer-limit');
  };
  return {
    keyPrefix: prefixText(client.options.keyPrefix),
    isCluster: client.isCluster,
    // A client that is closed between two attempts to reconnect may never reach "end".
    isClosed: () =>
      client.status === 'end' || (client.manuallyClosing === true && !LIVE_STATUSES.includes(client.status)),
    evaluate(command, script, keys, args, steer) {
      return callerFor(keys, args, steer).call(command, [script, String(keys.length)].concat(keys, args));
    },
    seekPrimary: client.isCluster
      ? (key) => {
          const [command, ...args] = emptyWrite(key);
          return caller.call(command, args);
        }
      : undefined,
    getAll: client.isCluster ? undefined : (keys) => client.call('mget', [...keys]),
    sendToPrimary: client.isCluster
      ? undefined
      : (command, args) =>
          resendingOnce(client, `${command}, which a proxy may not support`).call(command, args),
    createLink: (events) => createLink(client, events),
  };
}

function isLarge(args: readonly string[]): boolean {
  return args.reduce((characters, { length }) => characters + length, 0) >= LARGE_REQUEST_CHARACTERS;
}

/**
 * Auto-pipelining picks a cluster node by a command's first argument, which for a script is no key. Without
 * it the node is that of the command's `slot`, which is worked out from its keys unless it is given.
 */
function unpipelined(client: IoClient, slot?: number): Caller {
  return adjusting(client, (command) => client.sendCommand(Object.assign(command, { slot })));
}

/** The client would ask again for longer than our deadline, though the keys can be reached one by one at once. */
function failingOnSplitSlot(client: IoClient): Caller {
  return adjusting(client, (command) => {
    const fail = command.reject;
    const reply = client.sendCommand(command);
    const retry = command.reject;
    command.reject = (error) => (isSplitSlot(error) ? fail : retry).call(command, error);
    return reply;
  });
}

/**
 * For commands on which the other side may hang up. The client would resend one after each reconnect, for ever,
 * and the application's own commands would wait behind it. It cannot be withdrawn, so a PING goes in its place.
 */
function resendingOnce(client: IoClient, what: string): Caller {
  return adjusting(client, (command) => {
    const { toWritable } = command;
    let sends = 0;
    command.toWritable = (socket) => {
      if (++sends <= 2) return toWritable.call(command, socket);
      command.reject(new Error(`the connection was closed twice during ${what}.`));
      return PING;
    };
    return client.sendCommand(command);
  });
}

/** The client's `call` without auto-pipelining, and with our own way of sending each command that it makes. */
function adjusting(client: IoClient, sendCommand: IoClient['sendCommand']): Caller {
  const view = {
    options: { ...client.options, enableAutoPipelining: false },
    sendCommand,
    call: client.call,
  };
  return view;
}

async function createLink(client: IoClient, events: LinkEvents): Promise<Link> {
  // A cluster client learns its nodes by connecting, which a lazy one does at its first command.
  if (client.isCluster && client.status !== 'ready') await client.call('ping', []);
  const link = (client.isCluster ? anyNode(client.nodes('master')) : client).duplicate(LINK_OPTIONS);
  link.on('message', events.message);
  link.on('error', events.lost);
  link.on('end', () => events.lost(new Error('the subscriber connection was closed.')));
  return {
    connect: () => link.connect(),
    subscribe: (channel) => link.subscribe(channel),
    unsubscribe: (channel) => link.unsubscribe(channel),
    close: () => link.disconnect(),
  };
}
