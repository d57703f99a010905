import { ClosedError } from '../errors.ts';
import type { Context } from './context.ts';

/** One call's checked arguments. */
export interface LockRequest {
  readonly name: string;
  readonly leaseMs: number;
  readonly waitMs: number;
  readonly signal: AbortSignal | undefined;
}

export interface OnceRequest extends LockRequest {
  readonly keepMs: number;
}

export function throwIfCancelled(context: Context, { signal }: LockRequest): void {
  signal?.throwIfAborted();
  if (context.closed) throw new ClosedError('Locks');
}
