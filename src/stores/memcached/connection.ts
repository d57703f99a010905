import type { Socket } from 'node:net';
import { outsideRequests } from '../../common/outside-requests.ts';
import { randomToken } from '../../common/token.ts';
import { messageOf } from '../../errors.ts';
import type { MemcachedNode } from './client.ts';
import { disconnectWhenIdle } from './idle.ts';
import { type SilenceWatch, watchOver } from './silence.ts';

/** The client never settles a `connect()` that was cut short, so an attempt is shared only this long. */
const SHARE_OPENING_MS = 1000;

/** Earlier releases have another syntax for meta commands, or give wrong cas ids. */
const OLDEST_VERSION = '1.6.13';

// With a list, the client reports which keys it found. With a full one, it takes quadratic time to do so.
const MULTI_GET = { isMultiline: true, requestedKeys: [] };

type Words = [code: string, ...rest: string[]];

/**
 * Commands on one socket, and so to one run of one server. Cas ids start again at 1 after a restart, so an
 * id is good only on the connection that gave it. No command is ever sent twice.
 */
export class Connection {
  readonly #node: MemcachedNode;
  readonly #socket: Socket;
  readonly #silence: SilenceWatch;

  constructor(node: MemcachedNode, socket: Socket) {
    this.#node = node;
    this.#socket = socket;
    this.#silence = watchOver(socket);
  }

  get isOpen(): boolean {
    return this.#node.socket === this.#socket && !this.#socket.destroyed && this.#node.isConnected();
  }

  /** The items under these keys, in their order. */
  async get(keys: readonly string[]): Promise<(string | undefined)[]> {
    const reply = await this.#send(`get ${keys.join(' ')}`, MULTI_GET);
    const { values = [], foundKeys } = reply as { values?: string[]; foundKeys: string[] };
    let found = 0;
    const items = keys.map((key) => (key === foundKeys[found] ? values[found++] : undefined));
    if (found !== foundKeys.length || found !== values.length) throw this.#outOfStep();
    return items;
  }

  /** `undefined` if there is no item. */
  async casOf(key: string): Promise<string | undefined> {
    const reply = await this.#words(`mg ${key} c`);
    return reply[0] === 'EN' ? undefined : this.#casIn(reply);
  }

  /** Writes if the item has this cas id, or without one if there is no item. Gives the new id, if it wrote. */
  async put(key: string, cas: string | undefined, item: string, expiry: number): Promise<string | undefined> {
    const condition = cas === undefined ? 'ME' : `C${cas}`;
    const reply = await this.#words(
      `ms ${key} ${Buffer.byteLength(item)} c T${expiry} ${condition}\r\n${item}`,
    );
    return ['NS', 'EX', 'NF'].includes(reply[0]) ? undefined : this.#casIn(reply);
  }

  async delete(key: string, cas: string): Promise<boolean> {
    const [code] = await this.#words(`md ${key} C${cas}`);
    if (code !== 'HD' && code !== 'EX' && code !== 'NF') throw this.#outOfStep();
    return code === 'HD';
  }

  /** The server's Unix time. */
  async seconds(): Promise<number> {
    return Number(((await this.#send('stats', { isStats: true })) as { time?: string }).time);
  }

  async checkUsable(): Promise<void> {
    // Version 1.7 of the client keeps half a reply from a broken socket, and mixes it into the next ones.
    const [, [code, version = ''], hasMetaCommands] = await Promise.all([
      this.get([`{${randomToken()}}`]),
      this.#words('version'),
      this.#knows('mn'),
    ]);
    if (code !== 'VERSION') throw this.#outOfStep();
    if (version.localeCompare(OLDEST_VERSION, 'en', { numeric: true }) < 0)
      throw new Error(
        `${this.#node.id} runs Memcached ${version}. leasekit needs ${OLDEST_VERSION} or later.`,
      );
    if (!hasMetaCommands)
      throw new Error(`${this.#node.id} lacks the meta commands of Memcached 1.6, which leasekit needs.`);
  }

  /** A proxy or a look-alike may give any version. */
  async #knows(command: string): Promise<boolean> {
    try {
      await this.#send(command);
      return true;
    } catch (error) {
      if (/^(CLIENT_)?ERROR/.test(messageOf((error as Error).cause))) return false;
      throw error;
    }
  }

  #casIn([code, flag = '']: Words): string {
    const cas = /^c(\d+)$/.exec(flag)?.[1];
    if (code !== 'HD' || cas === undefined) throw this.#outOfStep();
    if (cas === '0')
      throw new Error(`${this.#node.id} runs with compare-and-set disabled. Remove its -C flag.`);
    return cas;
  }

  #outOfStep(): Error {
    this.#socket.destroy();
    return new Error(
      `the replies from ${this.#node.id} do not fit its commands, so the connection was closed.`,
    );
  }

  /** Releases differ in the spaces and flags that they add to a one-line reply. */
  #words(text: string): Promise<Words> {
    return this.#send(text).then((reply) => String(reply).split(/ +/) as Words);
  }

  async #send(text: string, options?: Parameters<MemcachedNode['command']>[1]): Promise<unknown> {
    if (!this.isOpen) throw new Error(`the connection to ${this.#node.id} was lost.`);
    // The commands of one tick leave in one packet.
    if (this.#socket.writableCorked === 0) {
      this.#socket.cork();
      process.nextTick(() => this.#socket.uncork());
    }
    this.#silence.asked();
    try {
      return await this.#node.command(text, options);
    } catch (cause) {
      const advice = messageOf(cause).includes('too large') ? ". Set maxItemBytes to the server's -I." : '';
      throw new Error(`${this.#node.id}: ${messageOf(cause)}${advice}`, { cause });
    } finally {
      this.#silence.answered();
    }
  }
}

const connections = new WeakMap<MemcachedNode, Connection>();
const openings = new WeakMap<MemcachedNode, { until: number; connection: Promise<Connection> }>();

/** The node's present connection. Calls share an attempt to connect, where the client would open a socket each. */
export function connectionTo(node: MemcachedNode): Connection | Promise<Connection> {
  const known = connections.get(node);
  if (known?.isOpen) return known;
  const opening = openings.get(node);
  if (opening && performance.now() < opening.until) return opening.connection;
  const connection = open(node).finally(() => openings.delete(node));
  openings.set(node, { until: performance.now() + SHARE_OPENING_MS, connection });
  return connection;
}

async function open(node: MemcachedNode): Promise<Connection> {
  const { socket } = node;
  // A broken socket stays on its node. Only `disconnect()` removes one.
  const wasDisconnected = !socket && connections.has(node);
  if (socket?.connecting) await new Promise((settle) => socket.once('connect', settle).once('close', settle));
  // Only `reconnect()` makes the client forget what a broken socket left behind.
  await (node.socket?.destroyed ? node.reconnect() : node.connect());
  if (wasDisconnected) outsideRequests(() => disconnectWhenIdle(node, node.socket as Socket));
  const connection = new Connection(node, node.socket as Socket);
  await connection.checkUsable();
  connections.set(node, connection);
  return connection;
}
