import { checkInteger, checkOptionNames, describe } from '../../common/checks.ts';
import { type Runtime, runtimeOf } from '../../common/runtime.ts';
import { ArgumentError, UnsupportedError } from '../../errors.ts';
import type { Draft, Result, Store, Swap } from '../../store/contract.ts';
import { sendByShard } from '../shards.ts';
import { awaitsDiscovery, type MemcachedClient, type MemcachedNode } from './client.ts';
import { type Connection, connectionTo } from './connection.ts';
import { keyOf } from './item.ts';
import { Server } from './server.ts';

/** Room for the longest key, Memcached's header and ours. */
const ITEM_OVERHEAD_BYTES = 512;

export interface MemcachedStoreOptions {
  /** The servers' item size limit (their `-I` flag). Default 1 MiB, as theirs is. */
  maxItemBytes?: number;
}

/**
 * A store on your own `Memcache` client from the `memcache` package, for caches and expiring records.
 * The client is connected when needed and never closed. Its list of servers must not change after first use.
 */
export function memcachedStore(client: MemcachedClient, options: MemcachedStoreOptions = {}): Store {
  if (!Array.isArray(client?.nodes) || typeof client.hash?.getNodesByKey !== 'function') {
    const got = typeof client === 'string' ? 'a string' : describe(client);
    throw new ArgumentError(`memcachedStore takes a Memcache client from the memcache package; got ${got}.`);
  }
  if (client.nodes.some((node) => node.hasSaslCredentials)) {
    throw new UnsupportedError(
      'A Memcached client with SASL speaks only the binary protocol, which leasekit does not.',
    );
  }
  if (client.hash.name === 'broadcast') {
    throw new UnsupportedError(
      'BroadcastHash keeps a key on several servers, and compare-and-set needs it on one.',
    );
  }
  checkOptionNames(options, ['maxItemBytes']);
  const maxItemBytes = checkInteger('maxItemBytes', options.maxItemBytes ?? 2 ** 20, 1024, 2 ** 27);
  return new MemcachedStore(client, maxItemBytes - ITEM_OVERHEAD_BYTES, runtimeOf(options));
}

class MemcachedStore implements Store {
  readonly label = 'Memcached';
  readonly clock = 'client';
  readonly refusesLocks =
    'Memcached evicts items and forgets them at a restart, so a lock could be granted twice';
  readonly maxBatch = 128;
  readonly maxDataBytes: number;
  readonly #client: MemcachedClient;
  readonly #runtime: Runtime;
  readonly #servers = new WeakMap<Connection, Server>();
  #firstLayout: string | undefined;

  constructor(client: MemcachedClient, maxDataBytes: number, runtime: Runtime) {
    this.#client = client;
    this.maxDataBytes = maxDataBytes;
    this.#runtime = runtime;
  }

  read(names: readonly string[], create?: Draft): Promise<Result[]> {
    return this.#spread(names.map(keyOf), String, (server, keys) => server.read(keys, create));
  }

  swap(swaps: readonly Swap[]): Promise<Result[]> {
    const keyed = swaps.map(({ name, expected, draft }) => ({ name: keyOf(name), expected, draft }));
    const keyIn = ({ name }: Swap): string => name;
    return this.#spread(keyed, keyIn, (server, share) => server.swap(share));
  }

  shardOf(name: string): string | undefined {
    const { nodes, hash } = this.#client;
    return nodes.length > 1 ? hash.getNodesByKey(keyOf(name))[0]?.id : undefined;
  }

  /** A server that fails takes only its own names with it. They are never tried on another. */
  async #spread<Item>(
    items: Item[],
    keyIn: (item: Item) => string,
    work: (server: Server, share: Item[]) => Promise<Result[]>,
  ): Promise<Result[]> {
    this.#checkLayout();
    const { nodes } = this.#client;
    const send = async (share: Item[], node: MemcachedNode): Promise<Result[]> =>
      work(await this.#serverOn(node), share);
    if (nodes.length === 1) return send(items, nodes[0] as MemcachedNode);
    return sendByShard(items, (item) => this.#nodeOf(keyIn(item)), send);
  }

  #nodeOf(key: string): MemcachedNode {
    const nodes = this.#client.hash.getNodesByKey(key);
    if (nodes.length === 1) return nodes[0] as MemcachedNode;
    throw new Error(`its client puts a key on ${nodes.length} servers, not on one.`);
  }

  /** A name that moved away, was invalidated there and moved back would show its old value again. */
  #checkLayout(): void {
    const { nodes, hash } = this.#client;
    if (nodes.length === 0) throw new Error('its client has no servers.');
    if (this.#firstLayout === undefined && awaitsDiscovery(this.#client)) {
      const advice =
        'Await client.connect() first; after an autoDiscoverError, disconnect and connect again.';
      throw new Error(`its client has not discovered its servers yet. ${advice}`);
    }
    const ids = nodes.map((node) => node.id);
    const layout = `${hash.name} over ${hash.name === 'ketama' ? ids.sort() : ids}`;
    this.#firstLayout ??= layout;
    if (layout === this.#firstLayout) return;
    throw new Error(
      `its client's servers changed from ${this.#firstLayout} to ${layout}, which moves keys away from ` +
        'their records. Restore the list, or give every process a new store and a new prefix.',
    );
  }

  async #serverOn(node: MemcachedNode): Promise<Server> {
    const connection = await connectionTo(node);
    const server = this.#servers.get(connection) ?? new Server(connection, this.#runtime);
    this.#servers.set(connection, server);
    return server;
  }
}
