import { checkKey, describe } from '../common/checks.ts';
import { ArgumentError, messageOf, StaleFenceError } from '../errors.ts';
import { recordName } from '../store/names.ts';
import { checkFenceValue } from './fence.ts';

/** Creates the table that `checkFence` uses, if it is missing. It has one row for each resource. */
export const FENCE_TABLE_SQL: string = `CREATE TABLE IF NOT EXISTS leasekit_fences (
  resource text PRIMARY KEY,
  fence bigint NOT NULL
);`;

// A stale fence fails the cast, so the server itself aborts the transaction. Catching our error cannot save
// the write, and nothing depends on how a query function shapes its rows.
const CHECK_SQL = `INSERT INTO leasekit_fences AS seen (resource, fence) VALUES ($1::text, $2::text::bigint)
ON CONFLICT (resource) DO UPDATE SET fence = CASE
  WHEN seen.fence <= excluded.fence THEN excluded.fence
  ELSE ('leasekit refused a fence below ' || seen.fence::text)::bigint
END`;
const REFUSAL = /leasekit refused a fence below (\d+)/;
const MAX_CAUSES = 8;

/** A `pg` client inside a transaction, or a function that runs one statement in that transaction. */
export type FenceTransaction =
  | { query(sql: string, params: string[]): PromiseLike<unknown> }
  | ((sql: string, params: string[]) => PromiseLike<unknown>);

/**
 * Rejects with a `StaleFenceError`, and aborts the transaction, if a higher fence has been committed for
 * `resource`. Else it records this fence, and other checks of the resource wait until the transaction ends.
 * Call it first, before the transaction reads or writes what the lock protects.
 */
export async function checkFence(tx: FenceTransaction, resource: string, fence: number): Promise<void> {
  checkTransaction(tx);
  checkKey(resource, 'resource');
  checkFenceValue(fence);
  const params = [recordName('', resource), String(fence)];
  try {
    const running = typeof tx === 'function' ? tx(CHECK_SQL, params) : tx.query(CHECK_SQL, params);
    if (typeof running?.then !== 'function') {
      throw new ArgumentError("The function given to checkFence must return the query's promise.");
    }
    await running;
  } catch (error) {
    const highest = refusalIn(error);
    throw highest === undefined ? error : new StaleFenceError(resource, fence, highest, error);
  }
  // Read after the query, since a BEGIN may have been queued before it. Older versions of pg cannot tell.
  if ((tx as { getTransactionStatus?(): string }).getTransactionStatus?.() === 'I')
    throw outsideTransaction();
}

function checkTransaction(tx: unknown): void {
  if (typeof tx === 'function') return;
  if (typeof (tx as { query?: unknown } | undefined)?.query !== 'function') {
    throw new ArgumentError(`checkFence needs a pg client or a (sql, params) function; got ${describe(tx)}.`);
  }
  if ('idleCount' in (tx as object)) throw outsideTransaction();
}

function outsideTransaction(): ArgumentError {
  return new ArgumentError(
    'checkFence protects nothing outside a transaction. Pass the client on which you ran BEGIN, not a pool.',
  );
}

/** Query builders wrap the driver's error. */
function refusalIn(error: unknown): number | undefined {
  let cause = error;
  for (let depth = 0; cause && depth < MAX_CAUSES; depth++) {
    const highest = REFUSAL.exec(messageOf(cause))?.[1];
    if (highest) return Number(highest);
    cause = (cause as Error).cause;
  }
  return undefined;
}
