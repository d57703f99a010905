import { checkKey, describe } from '../common/checks.ts';
import { isThenable } from '../common/thenable.ts';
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
// The lock that the check takes anyway. Asked for by name, it is refused outside a transaction.
const IN_TRANSACTION_SQL = 'LOCK TABLE leasekit_fences IN ROW EXCLUSIVE MODE';
const NO_TRANSACTION = /\b25P01\b/;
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
  // A pipelined client's status may already be that of a later statement.
  const canTell = 'getTransactionStatus' in tx && !(tx as { pipeline?: boolean }).pipeline;
  // Sent together, so that a COMMIT which the caller has queued cannot come between them.
  const outcomes = await Promise.allSettled([
    canTell || run(tx, IN_TRANSACTION_SQL, []),
    run(tx, CHECK_SQL, [recordName('', resource), String(fence)]),
  ]);
  const errors = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason] : []));
  // Only there, since a query builder's error for the check may quote the resource.
  if (outcomes[0].status === 'rejected' && findIn(outcomes[0].reason, NO_TRANSACTION))
    throw outsideTransaction();
  for (const error of errors) {
    const highest = findIn(error, REFUSAL)?.[1];
    if (highest) throw new StaleFenceError(resource, fence, Number(highest), error);
  }
  if (errors.length > 0) throw errors[0];
  // Read after the query, since a BEGIN may have been queued before it.
  if (canTell && (tx.getTransactionStatus as () => string)() === 'I') throw outsideTransaction();
}

function checkTransaction(tx: unknown): void {
  if (typeof tx === 'function' || typeof (tx as { query?: unknown } | undefined)?.query === 'function')
    return;
  throw new ArgumentError(`checkFence needs a pg client or a (sql, params) function; got ${describe(tx)}.`);
}

function run(tx: FenceTransaction, sql: string, params: string[]): PromiseLike<unknown> {
  const running = typeof tx === 'function' ? tx(sql, params) : tx.query(sql, params);
  if (isThenable(running)) return running;
  throw new ArgumentError("The function given to checkFence must return the query's promise.");
}

function outsideTransaction(): ArgumentError {
  return new ArgumentError(
    'checkFence protects nothing outside a transaction. Use the client on which you ran BEGIN, not a pool.',
  );
}

/** Searches the codes and messages of an error and its causes, since query builders wrap the driver's error. */
function findIn(error: unknown, pattern: RegExp): RegExpExecArray | undefined {
  let cause = error;
  for (let depth = 0; cause && depth < MAX_CAUSES; depth++) {
    const found = pattern.exec(`${(cause as { code?: unknown }).code} ${messageOf(cause)}`);
    if (found) return found;
    cause = (cause as Error).cause;
  }
  return undefined;
}
