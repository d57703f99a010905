import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from 'pg';
import { digest } from '../common/digest.ts';
import { AS_TEXT } from '../stores/postgres/pool.ts';
import { connect } from './connection.ts';
import type { Address } from './options.ts';
import { stillRunning } from './positions.ts';

/**
 * A feed's ordinary connection, which holds its advisory locks. The server ends it, and so frees them, when
 * this process has been silent for `timeoutMs`.
 */
export class Control {
  readonly name: string;
  /** Aborts when the connection is lost or closed. */
  readonly signal: AbortSignal;
  readonly #client: Client;
  readonly #life: AbortController;
  #last: Promise<unknown> = Promise.resolve();

  private constructor(name: string, client: Client, life: AbortController) {
    this.name = name;
    this.#client = client;
    this.#life = life;
    this.signal = life.signal;
  }

  /** The connection lasts until `life` is aborted, and aborts `life` if it is lost. */
  static async open(address: Address, timeoutMs: number, life: AbortController): Promise<Control> {
    const { signal } = life;
    const onLost = (error: unknown): void => life.abort(error);
    const config = { types: AS_TEXT, query_timeout: timeoutMs };
    const client = await connect(address, { timeoutMs, lockWaitMs: timeoutMs / 2, config, signal, onLost });
    signal.throwIfAborted();
    const control = new Control(address.name, client, life);
    const pings = setInterval(() => control.run('SELECT').catch(onLost), timeoutMs / 4);
    signal.addEventListener('abort', () => clearInterval(pings), { once: true });
    return control;
  }

  /** Runs a statement after those before it, and gives the first value of its first row. */
  run(text: string, ...values: unknown[]): Promise<string | undefined> {
    const result = this.#last.then(() => this.#client.query({ text, values, rowMode: 'array' }));
    this.#last = result.catch((error) => {
      // Only after a statement that the server itself refused is the connection known to be sound.
      if (!('severity' in error) || /^(08|57P)/.test(error.code)) this.#life.abort(error);
    });
    return result.then(({ rows }) => rows[0]?.[0]);
  }

  async rows<Row>(select: string, ...values: unknown[]): Promise<Row[]> {
    return JSON.parse((await this.run(`SELECT json_agg(found) FROM (${select}) found`, ...values)) ?? '[]');
  }

  /** Calls one of PostgreSQL's advisory lock functions on this feed's lock for `purpose`. */
  async lock(
    call: 'advisory_lock' | 'advisory_lock_shared' | 'try_advisory_lock' | 'advisory_unlock',
    purpose: string,
  ): Promise<boolean> {
    const key = BigInt.asIntN(64, BigInt(`0x${digest(['leasekit', this.name, purpose])}`));
    return (await this.run(`SELECT pg_${call}($1::bigint)`, String(key))) !== 'f';
  }

  /** Runs `work` while no other process is changing the publication or the slot. */
  async exclusively<T>(work: () => Promise<T>): Promise<T> {
    await this.lock('advisory_lock', 'set-up');
    try {
      return await work();
    } finally {
      await this.lock('advisory_unlock', 'set-up');
    }
  }

  /**
   * A commit reaches the log before other sessions can see it, by as long as a synchronous standby takes.
   * Invalidating in that gap would let a loader cache the old row again.
   */
  async untilVisible(xids: Iterable<number>, signal: AbortSignal): Promise<void> {
    let waiting = [...xids];
    for (let tries = 0; waiting.length > 0; tries++) {
      if (tries > 1) await sleep(Math.min(tries, 100), undefined, { signal });
      waiting = stillRunning(waiting, (await this.run('SELECT pg_current_snapshot()')) as string);
    }
  }

  /** Waits for the transactions that are now writing to this database. */
  async untilWritersEnd(signal: AbortSignal): Promise<void> {
    const writers = await this.rows<{ xid: string }>(`
      SELECT transactionid AS xid FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
      WHERE locktype = 'transactionid' AND granted AND coalesce(datname = current_database(), true)`);
    await this.untilVisible(
      writers.map(({ xid }) => Number(xid)),
      signal,
    );
  }
}
