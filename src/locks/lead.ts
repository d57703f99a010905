import { abortable } from '../common/abort.ts';
import type { Timer } from '../common/runtime.ts';
import { CycleError } from '../errors.ts';
import type { Contender } from './contender.ts';
import type { Context } from './context.ts';
import type { HeldLease } from './lease.ts';
import type { LockRequest } from './request.ts';
import { runLocked } from './running.ts';
import type { LockedWork } from './types.ts';

const MAX_RETRY_MS = 1000;

/** Campaigns until `work` ends while leader, or the request's signal aborts. */
export async function lead<T>(
  context: Context,
  contender: Contender,
  request: LockRequest & { readonly signal: AbortSignal },
  work: LockedWork<T>,
): Promise<T | undefined> {
  const { runtime, reporter } = context.settings;
  const { signal, leaseMs } = request;
  let pause: Timer | undefined;
  try {
    while (!signal.aborted) {
      const lease = await contender.acquire(request).catch(async (error) => {
        if (signal.aborted) return;
        if (error instanceof CycleError) throw error;
        reporter.report(error);
        const ms = Math.min(leaseMs / 4, MAX_RETRY_MS) * (0.5 + runtime.random() / 2);
        await untilAborted(new Promise((resolve) => (pause = runtime.after(ms, () => resolve(ms)))), signal);
      });
      const ending = lease && (await serve(context, lease, signal, work));
      if (ending) return ending.value;
    }
    return undefined;
  } finally {
    pause?.cancel();
  }
}

/** One term. Gives `undefined` if it ended in any other way than by the work ending while leader. */
async function serve<T>(
  context: Context,
  lease: HeldLease,
  signal: AbortSignal,
  work: LockedWork<T>,
): Promise<{ readonly value: T } | undefined> {
  if (signal.aborted) return void (await lease.release());
  const { reporter } = context.settings;
  const term = runLocked(context.settings, lease, work).then(
    (value) => ({ value }),
    (error) => {
      if (!lease.loss) throw error;
      const isFromSignal = error === lease.signal.reason || error?.name === 'AbortError';
      if (!isFromSignal && error !== lease.loss) reporter.report(error);
      if (!signal.aborted) reporter.report(lease.loss);
      return undefined;
    },
  );
  const ending = await untilAborted(term, signal);
  if (signal.aborted) await lease.revoke('the leader resigned', signal.reason);
  return ending;
}

function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T | undefined> {
  return abortable(work, signal).catch((error) => {
    if (signal.aborted && error === signal.reason) return undefined;
    throw error;
  });
}
