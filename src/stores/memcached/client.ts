import type { Socket } from 'node:net';

/** What the store uses of one server's connection in the `memcache` package. */
export interface MemcachedNode {
  readonly id: string;
  readonly socket: Socket | undefined;
  readonly hasSaslCredentials: boolean;
  readonly commandQueue: readonly unknown[];
  isConnected(): boolean;
  connect(): Promise<void>;
  disconnect(): Promise<void>;
  reconnect(): Promise<void>;
  command(
    text: string,
    options?: { isMultiline?: boolean; isStats?: boolean; requestedKeys?: string[] },
  ): Promise<unknown>;
}

/** What the store uses of a `Memcache` client from the `memcache` package. */
export interface MemcachedClient {
  readonly nodes: readonly MemcachedNode[];
  readonly hash: { readonly name: string; getNodesByKey(key: string): readonly MemcachedNode[] };
}

interface Discovery {
  readonly _autoDiscoverOptions?: { readonly enabled?: boolean };
  readonly _autoDiscovery?: { readonly configVersion: number };
}

/** Its nodes are still the seeds, which lead to any server. The package has no public way to tell. */
export function awaitsDiscovery(client: MemcachedClient): boolean {
  const { _autoDiscoverOptions: options, _autoDiscovery: discovery } = client as Discovery;
  return options?.enabled === true && (discovery?.configVersion ?? -1) < 0;
}
