import { ArgumentError } from '../../errors.ts';

export interface LinkEvents {
  message(channel: string, message: string): void;
  /** The link is of no more use. It may be said more than once. */
  lost(cause: unknown): void;
}

/** A connection of our own that receives messages. Channels are given in full. */
export interface Link {
  connect(): Promise<unknown>;
  /** Resolves once the server has the subscription. */
  subscribe(channel: string): Promise<unknown>;
  unsubscribe(channel: string): Promise<unknown>;
  /** Drops the connection at once, in any state. It is called again if `connect` settles afterwards. */
  close(): void;
}

/** What the store needs of a client. Replies hold strings, whatever the client's own type mapping. */
export interface Driver {
  readonly keyPrefix: string;
  readonly isCluster: boolean;
  /** Its owner has closed the client, or has not connected it yet. */
  isClosed(): boolean;
  /**
   * Runs a script on the primary that owns the first key. The driver adds `keyPrefix` to the keys. On a
   * cluster, a script without keys goes to the owner of `steer`, which is given in full.
   */
  evaluate(
    command: ScriptCommand,
    script: string,
    keys: readonly string[],
    args: string[],
    steer?: string,
  ): Promise<unknown>;
  /** Only on a cluster: a write that changes nothing, so that the client is redirected to the key's primary. */
  readonly seekPrimary: ((key: string) => Promise<unknown>) | undefined;
  /** MGET, with `keyPrefix` added. Left out on a cluster, and where the reply could be another command's. */
  readonly getAll: ((keys: readonly string[]) => Promise<unknown>) | undefined;
  /** A command without keys. Left out where it could reach a replica, or only one of several primaries. */
  readonly sendToPrimary: ((command: string, args: string[]) => Promise<unknown>) | undefined;
  /** A link with the client's settings, not yet connected. */
  createLink(events: LinkEvents): Promise<Link>;
}

/** In lower case, since iovalkey prefixes keys only then. */
export type ScriptCommand = 'evalsha' | 'eval';

export function emptyWrite(key: string): [command: string, ...args: string[]] {
  return ['setrange', key, '0', ''];
}

export function prefixText(keyPrefix: string | Buffer | undefined): string {
  const text = keyPrefix?.toString() ?? '';
  if (!Buffer.isBuffer(keyPrefix) || keyPrefix.equals(Buffer.from(text))) return text;
  throw new ArgumentError("The Redis client's keyPrefix must be text; this one is not valid UTF-8.");
}

/** A plain PUBLISH reaches every node of a cluster, so any will do. Chance moves a link off a dead one. */
export function anyNode<Node>(nodes: readonly Node[]): Node {
  const node = nodes[Math.floor(Math.random() * nodes.length)];
  if (node === undefined) throw new Error('the cluster client knows no node yet.');
  return node;
}
