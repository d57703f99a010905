import { CallChain } from '../common/call-chain.ts';
import { describe } from '../common/checks.ts';
import { processWide } from '../common/process-wide.ts';
import { CycleError } from '../errors.ts';
import type { HeldLease } from './lease.ts';
import type { LockSettings } from './options.ts';
import type { LockTable } from './table.ts';
import type { LockedWork } from './types.ts';

interface Frame {
  readonly settings: LockSettings;
  readonly lease: HeldLease;
  readonly outer: Frame | undefined;
}

/** One for all instances, since two of them may name the same lock. */
const chain = processWide('lockChain', () => new CallChain<Frame>());

/** Timers and sockets keep the frame they were made in, so a frame counts only while its lease does. */
function live(innermost: Frame | undefined): Frame | undefined {
  let frame = innermost;
  while (frame?.lease.remainingMs === 0) frame = frame.outer;
  return frame;
}

/** The work around the caller that holds a lock of this prefix and name, in whatever store. */
function namesakes({ prefix }: LockSettings, name: string): Frame[] {
  const found: Frame[] = [];
  for (let frame = live(chain.current()); frame; frame = live(frame.outer)) {
    if (frame.lease.name === name && frame.settings.prefix === prefix) found.push(frame);
  }
  return found;
}

function cycle(name: string): CycleError {
  const message = `Lock ${describe(name)} is already held by the work that asks for it. Locks are not re-entrant.`;
  return new CycleError(message, name);
}

/** Throws if the caller runs inside work that holds this lock, and so would wait for itself. */
export function checkNotHeld(settings: LockSettings, name: string): void {
  for (const frame of namesakes(settings, name))
    if (frame.settings.store === settings.store) throw cycle(name);
}

export function holdsNamesake(settings: LockSettings, name: string): boolean {
  return namesakes(settings, name).length > 0;
}

/** As `checkNotHeld`, for a lock held through another store object. Only the record shows that the two are one. */
export async function checkNotHeldByAlias(
  settings: LockSettings,
  table: LockTable,
  name: string,
): Promise<void> {
  const frames = namesakes(settings, name);
  const { record } = await table.read(name);
  if (record && frames.some(({ lease }) => lease.token === record.token)) throw cycle(name);
}

/** Runs `work` and releases the lease. Rejects with the work's own error, else if the lease was lost. */
export async function runLocked<T>(
  settings: LockSettings,
  lease: HeldLease,
  work: LockedWork<T>,
): Promise<T> {
  // `close`, or work that blocked the event loop, may have come between the grant and this call.
  if (lease.remainingMs === 0) {
    await lease.release();
    throw lease.loss;
  }
  let value: T;
  lease.isWorking = true;
  try {
    value = await chain.enter({ settings, lease, outer: live(chain.current()) }, work, lease);
  } finally {
    chain.leave();
    await lease.release();
  }
  if (lease.loss) throw lease.loss;
  return value;
}
