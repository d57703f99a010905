import { abortable } from '../common/abort.ts';
import { sleep } from '../common/runtime.ts';
import { randomToken } from '../common/token.ts';
import { messageOf, StoreError } from '../errors.ts';
import type { Seen } from '../store/contract.ts';
import type { Contender } from './contender.ts';
import type { Context } from './context.ts';
import { unreadable } from './record.ts';
import type { LockRequest } from './request.ts';
import { runLocked } from './running.ts';
import type { LockedWork, OnceResult } from './types.ts';

const SUCCESS = /^O1 [\w-]+$/;

/**
 * Runs `work` under the lock, unless a success is on record. A success is recorded before the release, and
 * looked for after the grant, so the next holder cannot miss it.
 */
export async function runOnce<T>(
  context: Context,
  contender: Contender,
  request: LockRequest & { readonly keepMs: number },
  work: LockedWork<T>,
): Promise<OnceResult<T>> {
  const { name, keepMs, signal } = request;
  const hasSucceeded = ({ data, now, writtenAt }: Seen): boolean => {
    if (data !== undefined && !SUCCESS.test(data)) throw unreadable(name, context.recordName('done', name));
    return data !== undefined && now - writtenAt < keepMs;
  };
  signal?.throwIfAborted();
  if (hasSucceeded(await abortable(context.read('done', name), signal))) return { ran: false };
  const lease = await contender.acquire(request);
  return runLocked(context.settings, lease, async (): Promise<OnceResult<T>> => {
    const seen = await context.read('done', name);
    if (hasSucceeded(seen)) return { ran: false };
    if (lease.remainingMs === 0) throw lease.loss;
    const value = await work(lease);
    // Work that was told to stop may have returned without finishing.
    if (lease.remainingMs === 0 && lease.loss) throw lease.loss;
    await recordSuccess(context, request, seen);
    return { ran: true, value };
  });
}

/** Tries for one lease, since giving up means that the work may run again. */
async function recordSuccess(
  context: Context,
  request: LockRequest & { readonly keepMs: number },
  before: Seen,
): Promise<void> {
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
