import { messageOf } from '../../../errors.ts';
import { type Driver, emptyWrite, type Link, type LinkEvents } from '../driver.ts';

/** A GlideClient or GlideClusterClient. GLIDE has no public way to copy a client or to see it closed. */
export interface GlideClient {
  readonly isClosed: boolean;
  readonly config?: { readonly readFrom?: string; readonly inflightRequestsLimit?: number };
  readonly socket?: { unref(): void };
  /** Only on a cluster. */
  readonly pubsubShardChannels?: unknown;
  customCommand(args: string[], options: { decoder: number; route?: object }): Promise<unknown>;
  subscribe(channels: string[], timeoutMs: number): Promise<unknown>;
  unsubscribe(channels: string[], timeoutMs: number): Promise<unknown>;
  close(): void;
}

interface GlideClass {
  createClient(config: object): Promise<GlideClient>;
}

const BYTES = 0;
const TEXT = 1;
const RESP3 = 0;
const DEFAULT_INFLIGHT_LIMIT = 1000;
const SUBSCRIBE_TIMEOUT_MS = 10_000;
/** GLIDE keeps retrying a refused subscription and never says why, so the server is asked first. */
const IS_DENIED = "return redis.acl_check_cmd and not redis.acl_check_cmd('SUBSCRIBE', ARGV[1])";

export function isGlideClient(client: Partial<GlideClient>): client is GlideClient {
  return typeof client.customCommand === 'function' && typeof client.isClosed === 'boolean';
}

export function glideDriver(client: GlideClient): Driver {
  const isCluster = typeof client.pubsubShardChannels === 'function';
  const { readFrom = 'primary', inflightRequestsLimit = DEFAULT_INFLIGHT_LIMIT } = client.config ?? {};
  // GLIDE refuses requests past its limit, and a batch on a cluster is many. Half is left to the owner.
  const limited = limiter(Math.ceil(inflightRequestsLimit / 2));
  const send = (args: string[], steer?: string): Promise<unknown> =>
    limited(() => sendForText(client, args, steer));
  return {
    keyPrefix: '',
    isCluster,
    isClosed: () => client.isClosed,
    evaluate: (command, script, keys, args, steer) =>
      send([command.toUpperCase(), script, String(keys.length)].concat(keys, args), steer),
    seekPrimary: isCluster ? (key) => send(emptyWrite(key), key) : undefined,
    getAll: undefined,
    sendToPrimary:
      isCluster || readFrom !== 'primary' ? undefined : (command, args) => send([command, ...args]),
    createLink: async (events) => createLink(client, send, events),
  };
}

/** One value that is not UTF-8 fails GLIDE's whole reply. Our commands are all safe to send twice. */
async function sendForText(client: GlideClient, args: string[], steer: string | undefined): Promise<unknown> {
  const route = steer === undefined ? undefined : { type: 'primarySlotKey', key: steer };
  try {
    return await client.customCommand(args, { decoder: TEXT, route });
  } catch (error) {
    if (!/utf-?8/i.test(messageOf(error))) throw error;
    return toText(await client.customCommand(args, { decoder: BYTES, route }));
  }
}

function toText(reply: unknown): unknown {
  if (Array.isArray(reply)) return reply.map(toText);
  return Buffer.isBuffer(reply) ? reply.toString() : reply;
}

function limiter(limit: number): (task: () => Promise<unknown>) => Promise<unknown> {
  const waiting: (() => void)[] = [];
  let running = 0;
  return async (task) => {
    if (running < limit) running++;
    else await new Promise<void>((resolve) => waiting.push(resolve));
    try {
      return await task();
    } finally {
      const next = waiting.shift();
      if (next) next();
      else running--;
    }
  };
}

/** GLIDE reports no lost connection. It reconnects and subscribes again by itself. */
function createLink(
  client: GlideClient,
  send: (args: string[]) => Promise<unknown>,
  events: LinkEvents,
): Link {
  const callback = ({ channel, message }: { channel: Buffer; message: Buffer }): void =>
    events.message(channel.toString(), message.toString());
  let link: GlideClient;
  return {
    async connect() {
      link = await (client.constructor as unknown as GlideClass).createClient({
        ...client.config,
        protocol: RESP3,
        // An eager client cannot be closed until it has connected.
        lazyConnect: true,
        requestTimeout: SUBSCRIBE_TIMEOUT_MS,
        defaultDecoder: BYTES,
        inflightRequestsLimit: 2 ** 20,
        pubsubSubscriptions: { channelsAndPatterns: {}, callback },
      });
      // Even after close(), this socket to GLIDE's core stays open while a request is unanswered.
      link.socket?.unref();
    },
    async subscribe(channel) {
      // Not on the link: while GLIDE subscribes, it can give a command the wrong reply.
      if ((await send(['EVAL', IS_DENIED, '0', channel])) === 1) throw new Error('NOPERM');
      await link.subscribe([channel], SUBSCRIBE_TIMEOUT_MS);
    },
    unsubscribe: (channel) => link.unsubscribe([channel], SUBSCRIBE_TIMEOUT_MS),
    close: () => link?.close(),
  };
}
