import type { Client } from 'pg';
import { FeedError, LeaseKitError, messageOf, OptionError } from '../errors.ts';
import { sqlStateOf } from '../stores/postgres/pool.ts';
import type { Address } from './options.ts';
import { loadClient } from './peers.ts';

export interface ConnectionPlan {
  /** The deadline for connecting. The server also ends the session once it has been silent this long. */
  readonly timeoutMs: number;
  /** How long a statement may wait for a lock. */
  readonly lockWaitMs: number;
  /** Added to the user's pg configuration. */
  readonly config: object;
  /** Closes the connection, and fails whatever waits on it. */
  readonly signal: AbortSignal;
  readonly onLost: (error: unknown) => void;
}

export async function connect(address: Address, plan: ConnectionPlan): Promise<Client> {
  const Client = await loadClient();
  const { timeoutMs, signal } = plan;
  signal.throwIfAborted();
  let client: Client;
  try {
    const ours = { connectionTimeoutMillis: timeoutMs, keepAlive: true, ...plan.config };
    client = new Client({ ...address.config, ...ours });
  } catch (error) {
    // The error itself may hold the URL, so only its code is passed on.
    const { code = 'invalid', syscall } = error as NodeJS.ErrnoException;
    if (syscall) {
      throw new OptionError(
        'database',
        `has an sslrootcert, sslcert or sslkey that cannot be read (${code}).`,
      );
    }
    throw new OptionError('database', `is not a URL or configuration that pg accepts (${code}).`);
  }
  // Replies are read as text. No configuration can say so, since pg.defaults.binary overrides `false`.
  Object.assign(client, { binary: false });
  client.on('error', plan.onLost);
  const close = (): void => {
    // A goodbye keeps the server's log quiet, but a silent server would never answer it.
    void client.end();
    client.connection.stream.destroy();
  };
  await new Promise((resolve, reject) => {
    signal.addEventListener('abort', () => reject(signal.reason), { once: true });
    signal.addEventListener('abort', close, { once: true });
    client.connect().then(resolve, reject);
  });
  await client.query(`
    SET application_name = 'leasekit-feed:${address.name}';
    SET client_encoding = 'UTF8';
    SET default_transaction_isolation = 'read committed';
    SET synchronous_commit = local;
    SET statement_timeout = 0;
    SET jit = off;
    SET lock_timeout = ${Math.ceil(plan.lockWaitMs)};
    SET idle_session_timeout = ${timeoutMs};
    SET wal_sender_timeout = ${timeoutMs}`);
  return client;
}

export const OBJECT_IN_USE = '55006';
export const LOCK_NOT_AVAILABLE = '55P03';

/** The server met a byte that has no equivalent in UTF-8. */
export const isUntranslatable = (error: unknown): boolean => sqlStateOf(error) === '22P05';

/** Gives a driver's error our type and, where the cause is a setting, the fix. */
export function explain(name: string, error: unknown): LeaseKitError {
  if (error instanceof LeaseKitError) return error;
  const said = `PostgreSQL said "${messageOf(error)}"`;
  const fix = fixFor(sqlStateOf(error), messageOf(error));
  if (fix) return new FeedError('FEED_REFUSED', `${said}. ${fix}`, { cause: error });
  const hint =
    sqlStateOf(error) === LOCK_NOT_AVAILABLE ? ' It is waiting for an open transaction to end.' : '';
  const message = `The change feed ${name} could not use the database: ${messageOf(error)}.${hint}`;
  return new FeedError('FEED_UNAVAILABLE', message, { cause: error });
}

function fixFor(state: unknown, message: string): string | undefined {
  if (state === '42501') {
    const rights = 'REPLICATION (ALTER ROLE ... REPLICATION), CREATE on the database';
    return `The feed's role needs ${rights}, and to own the publication and the tables that it adds.`;
  }
  if (state === '53400') return 'Raise max_replication_slots: a new feed needs two free slots for a moment.';
  if (message.includes('idle_session_timeout')) return 'The change feed needs PostgreSQL 14 or later.';
  if (message.includes('startup parameter')) return 'Connect the feed to PostgreSQL itself, not to a pooler.';
  return undefined;
}
