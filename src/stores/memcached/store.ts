import { checkInteger, checkOptionNames, describe } from '../../common/checks.ts';
import { type Runtime, runtimeOf } from '../../common/runtime.ts';
import { ArgumentError, UnsupportedError } from '../../errors.ts';
import type { Draft, Result, Store, Swap } from '../../store/contract.ts';
import { asError } from '../attempts.ts';
import type { MemcachedClient, MemcachedNode } from './client.ts';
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

/** Carries out a server's share of a batch. `pick` takes that share from a list in the batch's order. */
type Work = (server: Server, pick: <T>(all: readonly T[]) => readonly T[]) => Promise<Result[]>;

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
    const keys = names.map(keyOf);
    return this.#spread(keys, (server, pick) => server.read(pick(keys), create));
  }

  swap(swaps: readonly Swap[]): Promise<Result[]> {
    const keyed = swaps.map(({ name, expected, draft }) => ({ name: keyOf(name), expected, draft }));
    const keys = keyed.map(({ name }) => name);
    return this.#spread(keys, (server, pick) => server.swap(pick(keyed)));
  }

  /** A server that fails takes only its own names with it. They are never tried on another. */
  async #spread(keys: readonly string[], work: Work): Promise<Result[]> {
    this.#checkLayout();
    const { nodes } = this.#client;
    if (nodes.length === 1) return work(await this.#serverOn(nodes[0] as MemcachedNode), (all) => all);
    const results = new Array<Result>(keys.length);
    await Promise.all(
      Array.from(this.#sharesOf(keys), async ([node, share]) => {
        const answers = await this.#serverOn(node)
          .then((server) => work(server, <T>(all: readonly T[]) => share.map((index) => all[index] as T)))
          .catch((failure) => share.map(() => asError(failure)));
        for (const [place, index] of share.entries()) results[index] = answers[place] as Result;
      }),
    );
    return results;
  }

  #sharesOf(keys: readonly string[]): Map<MemcachedNode, number[]> {
    const shares = new Map<MemcachedNode, number[]>();
    for (const [index, key] of keys.entries()) {
      const nodes = this.#client.hash.getNodesByKey(key);
      if (nodes.length !== 1)
        throw new Error(`its client puts a key on ${nodes.length} servers, not on one.`);
      const node = nodes[0] as MemcachedNode;
      if (!shares.get(node)?.push(index)) shares.set(node, [index]);
    }
    return shares;
  }

  /** A name that moved away, was invalidated there and moved back would show its old value again. */
  #checkLayout(): void {
    const { nodes, hash } = this.#client;
    if (nodes.length === 0) throw new Error('its client has no servers.');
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
