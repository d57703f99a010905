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
  getSubscriptions(): Promise<{ actualSubscriptions: Partial<Record<number, { size: number }>> }>;
  close(): void;
}

interface GlideClass {
  createClient(config: object): Promise<GlideClient>;
}

/** The links that have failed in a row although the main connection answered. */
interface Failures {
  count: number;
  retryAt: number;
  cause?: unknown;
}

const BYTES = 0;
const TEXT = 1;
const RESP3 = 0;
const EXACT_CHANNELS = 0;
const DEFAULT_INFLIGHT_LIMIT = 1000;
const SUBSCRIBE_TIMEOUT_MS = 10_000;
const WATCH_INTERVAL_MS = 100;
const RETRY_STEP_MS = 50;
const MAX_RETRY_DELAY_MS = 60_000;
/**
 * In GLIDE a connection that has failed retries until it succeeds, even after close(). This puts that
 * loop to sleep for a day at a time. Zero retries would hang GLIDE 2.5.
 */
const DORMANT = { numberOfRetries: 1, factor: 86_400_000, exponentBase: 1 };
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
  const failures: Failures = { count: 0, retryAt: 0 };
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
    createLink: async (events) => createLink({ client, isCluster, send, failures }, events),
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

interface LinkParts {
  readonly client: GlideClient;
  readonly isCluster: boolean;
  readonly send: (args: string[]) => Promise<unknown>;
  readonly failures: Failures;
}

/** On a cluster the link reconnects by itself, since GLIDE shows no sign there of a lost connection. */
function createLink({ client, isCluster, send, failures }: LinkParts, events: LinkEvents): Link {
  const callback = ({ channel, message }: { channel: Buffer; message: Buffer }): void =>
    events.message(channel.toString(), message.toString());
  const attempt = failures.count + 1;
  const channels = new Set<string>();
  let link: GlideClient;
  let watchTimer: NodeJS.Timeout | undefined;

  /** GLIDE reports no lost connection, but empties its own list of subscriptions. Nothing is sent. */
  async function watch(): Promise<void> {
    const [channel] = channels;
    if (channel === undefined) return;
    const { actualSubscriptions } = await link.getSubscriptions();
    if (channels.has(channel) && !actualSubscriptions[EXACT_CHANNELS]?.size)
      throw new Error('the connection was lost.');
  }

  /** Each sleeping loop holds some 30 KB, so attempts grow rarer. */
  function fail(cause: unknown): never {
    const retryAt = performance.now() + Math.min(attempt * RETRY_STEP_MS, MAX_RETRY_DELAY_MS);
    if (!link.isClosed) Object.assign(failures, { count: attempt, retryAt, cause });
    throw cause;
  }

  return {
    async connect() {
      if (performance.now() < failures.retryAt) throw failures.cause;
      link = await (client.constructor as unknown as GlideClass).createClient({
        ...client.config,
        ...(!isCluster && { connectionBackoff: DORMANT }),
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
      if (!isCluster) watchTimer = setInterval(() => watch().catch(events.lost), WATCH_INTERVAL_MS).unref();
    },
    async subscribe(channel) {
      // Not on the link: while GLIDE subscribes, it can give a command the wrong reply.
      // Asking first also keeps the lazy link from dialling during an outage.
      if ((await send(['EVAL', IS_DENIED, '0', channel])) === 1) throw new Error('NOPERM');
      await link.subscribe([channel], SUBSCRIBE_TIMEOUT_MS).catch(fail);
      failures.count = 0;
      channels.add(channel);
    },
    unsubscribe(channel) {
      channels.delete(channel);
      return link.unsubscribe([channel], SUBSCRIBE_TIMEOUT_MS);
    },
    close() {
      clearInterval(watchTimer);
      link?.close();
    },
  };
}
