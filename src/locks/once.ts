import { abortable } from '../common/abort.ts';
import { sleep } from '../common/runtime.ts';
import { randomToken } from '../common/token.ts';
import { aboutKey, LockBusyError, messageOf, StoreError } from '../errors.ts';
import { type Draft, type Seen, UNGUARDED } from '../store/contract.ts';
import type { Context } from './context.ts';
import type { OnceWaiters } from './once-waiters.ts';
import { unreadable } from './record.ts';
import type { OnceRequest } from './request.ts';
import { runLocked } from './running.ts';
import type { LockedWork, OnceResult } from './types.ts';

const SUCCESS = /^O1 [\w-]+$/;
const TRIAL: Draft = { data: 'T1', ttlMs: 1, durable: true };
const MAX_TRIAL_NAMES = 1000;

/**
 * Runs `work` under the lock, unless a success is on record. A success is recorded before the release, and
 * looked for after the grant, so the next holder cannot miss it.
 */
export async function runOnce<T>(
  context: Context,
  waiters: OnceWaiters,
  request: OnceRequest,
  work: LockedWork<T>,
): Promise<OnceResult<T>> {
  const { name, keepMs, signal } = request;
  const hasSucceeded = (seen: Seen): boolean => successAgeMs(seen) < keepMs;
  const look = async (): Promise<Seen> => {
    const tell = waiters.teller(name);
    const seen = await context.read('done', name);
    if (seen.data === undefined) return seen;
    if (!SUCCESS.test(seen.data)) throw unreadable(name, context.recordName('done', name));
    tell(successAgeMs(seen));
    return seen;
  };
  signal?.throwIfAborted();
  if (hasSucceeded(await abortable(look(), signal))) return { ran: false };
  const lease = await waiters.acquire(request).catch(async (error) => {
    // The lock may be busy only with callers that are finding out about a success.
    if (error instanceof LockBusyError && hasSucceeded(await abortable(look(), signal))) return undefined;
    throw error;
  });
  if (!lease) return { ran: false };
  const runUnlessDone = async (): Promise<OnceResult<T>> => {
    const seen = await look();
    if (hasSucceeded(seen)) return { ran: false };
    if (seen.data === undefined) await checkRoom(context, name);
    if (lease.remainingMs === 0) throw lease.loss;
    signal?.throwIfAborted();
    const value = await work(lease);
    // Work that was told to stop may have returned without finishing.
    if (lease.remainingMs === 0 && lease.loss) throw lease.loss;
    const tell = waiters.teller(name);
    await recordSuccess(context, request, seen);
    tell(0);
    return { ran: true, value };
  };
  let outcome: OnceResult<T> | undefined;
  const keepOutcome = async (): Promise<OnceResult<T>> => {
    outcome = await runUnlessDone();
    return outcome;
  };
  return runLocked(context.settings, lease, keepOutcome).catch((error) => {
    // Closing revokes the lease, but cannot undo what is on record.
    if (outcome && context.closed) return outcome;
    throw error;
  });
}

function successAgeMs({ data, now, writtenAt }: Seen): number {
  return data === undefined ? Number.POSITIVE_INFINITY : now - writtenAt;
}

/** A full store still passes a lock on. Every waiter would run the work, and none could record that. */
async function checkRoom(context: Context, name: string): Promise<void> {
  const trial = { name: trialName(context, name), expected: UNGUARDED, draft: TRIAL };
  await context.gateway.swap(trial).catch((error) => {
    throw aboutKey(error, name);
  });
}

/** A name on the server that will hold the success, if the store can tell which that is. */
function trialName(context: Context, name: string): string {
  const { store } = context.settings;
  const wanted = store.shardOf?.(context.recordName('done', name));
  for (let number = 1; ; number++) {
    const candidate = context.recordName('trial', `${name}:${number}`);
    if (store.shardOf?.(candidate) === wanted || number === MAX_TRIAL_NAMES) return candidate;
  }
}

/** Tries for one lease, since giving up means that the work may run again. */
async function recordSuccess(context: Context, request: OnceRequest, before: Seen): Promise<void> {
  const { runtime, pollMs } = context.settings;
  const name = context.recordName('done', request.name);
  const draft = { data: `O1 ${randomToken()}`, ttlMs: request.keepMs, durable: true };
  const giveUpAt = runtime.monotonic() + request.leaseMs;
  for (;;) {
    try {
      await context.gateway.update(before, ({ data, stamp }) =>
        data === draft.data ? undefined : { name, expected: stamp, draft },
      );
      return;
    } catch (cause) {
      if (context.closed || runtime.monotonic() >= giveUpAt) {
        const message = `The work succeeded, but that could not be recorded, so it may run again. ${messageOf(cause)}`;
        throw new StoreError('STORE_UNAVAILABLE', message, { key: request.name, cause });
      }
      await sleep(runtime, Math.min(pollMs, request.leaseMs / 10));
    }
  }
}
