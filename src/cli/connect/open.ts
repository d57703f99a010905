import { ArgumentError, messageOf, OptionError } from '../../errors.ts';
import { redisStore, type Store } from '../../index.ts';
import { WITHOUT_PROTECTION } from '../../stores/redis/script.ts';
import { formatDuration } from '../duration.ts';
import { EXIT, Failure } from '../failure.ts';
import { type Address, hostAndPort } from './address.ts';
import { loadClient } from './packages.ts';
import { recoveringPool } from './postgres-pool.ts';
import { type OnNodeError, type RedisClient, redisConnector } from './redis-clients.ts';
import type { Target } from './target.ts';
import { tlsAdvice } from './tls-advice.ts';

export interface OpenStore {
  readonly store: Store;
  readonly redis?: RedisClient;
  readonly createTables?: () => Promise<unknown>;
  close(): unknown;
}

const MAX_CLOSING_MS = 500;

/** Loads its client, which can be slow, and returns the step that has a deadline: connecting. */
type Opener = (target: Target, onNodeError: OnNodeError) => Promise<() => Promise<OpenStore>>;

const OPENERS: Record<Address['kind'], Opener> = {
  async redis(target, onNodeError) {
    const connect = redisConnector(target, onNodeError);
    const { restartProtection } = target.address;
    return async () => {
      const redis = await connect();
      return { store: redisStore(redis.native, { restartProtection }), redis, close: redis.close };
    };
  },

  async postgres(target) {
    const pg = loadClient('PostgreSQL client', ['pg'])[1] as typeof import('pg');
    const { createTables, postgresStore } = await import('../../postgres.ts');
    return async () => {
      const pool = recoveringPool(pg, target);
      await pool.query('SELECT 1');
      return { store: postgresStore(pool), createTables: () => createTables(pool), close: () => pool.end() };
    };
  },

  async memcached({ address }) {
    const { Memcache } = loadClient('Memcached client', ['memcache'])[1] as typeof import('memcache');
    const { memcachedStore } = await import('../../memcached.ts');
    return async () => {
      const client = new Memcache({ nodes: address.servers.map(hostAndPort) });
      client.on('error', () => {});
      await client.connect();
      return { store: memcachedStore(client), close: () => client.disconnect() };
    };
  },
};

/** Connects, runs `use` and disconnects. What a client or the store says comes out without the password. */
export async function withStore<T>(target: Target, use: (open: OpenStore) => Promise<T>): Promise<T> {
  const { address, timeoutMs } = target;
  let nodeFailure: string | undefined;
  const connect = await OPENERS[address.kind](target, (error) => {
    nodeFailure ??= `A node of the Cluster failed: ${safeMessage(error, address)}`;
  });
  const open = await within(timeoutMs, connect()).catch((error) => {
    // Not as a URL, in which everything from the port up to an @ in the cause would be hidden as a password.
    const where = address.label.replace('://', ' at ');
    const detail = nodeFailure ?? tlsAdvice(address, messageOf(error));
    throw unavailable(`Cannot use ${where}: ${safeMessage(error, address)}`, detail);
  });
  try {
    return await use(open);
  } catch (error) {
    if (error instanceof Failure && !error.cause) throw error;
    if (error instanceof Failure)
      throw new Failure(error.exitCode, `${error.message}\n${safeMessage(error.cause, address)}`);
    const message = safeMessage(error, address).replace(WITHOUT_PROTECTION, '?restartProtection=false');
    const isUsage = error instanceof ArgumentError || error instanceof OptionError;
    throw isUsage
      ? new Failure(EXIT.usage, message)
      : unavailable(message, nodeFailure ?? clusterAdvice(message));
  } finally {
    // The outcome is settled, and a connection that will not close goes with the process.
    await within(MAX_CLOSING_MS, Promise.resolve().then(open.close)).catch(() => {});
  }
}

/** A node that will not tell its slots is taken for a lone server. */
function clusterAdvice(message: string): string | undefined {
  return /\bMOVED \d/.test(message) ? 'On a Cluster, the user needs the ACL rule +cluster|slots.' : undefined;
}

function unavailable(message: string, detail: string | undefined): Failure {
  return new Failure(EXIT.unavailable, detail ? `${message.trimEnd()}\n${detail}` : message);
}

export function within<T>(timeoutMs: number, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void =>
      reject(new Failure(EXIT.unavailable, `No answer from the store within ${formatDuration(timeoutMs)}.`));
    const timer = setTimeout(giveUp, timeoutMs);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Redis echoes the arguments of a command that it does not know, and so can echo a password. */
function safeMessage(error: unknown, { kind, password }: Address): string {
  return password && kind === 'redis' ? messageOf(error).replaceAll(password, '***') : messageOf(error);
}
