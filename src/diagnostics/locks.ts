import { LockBusyError } from '../errors.ts';
import { acquireChannel, lossChannel, releaseChannel } from './channels.ts';
import type { AcquireOperation, EndEvent, LeaseEvent } from './events.ts';
import { observe } from './observe.ts';

export function observeAcquire<T>(
  operation: AcquireOperation,
  prefix: string,
  { name, signal }: { readonly name: string; readonly signal: AbortSignal | undefined },
  run: () => Promise<T>,
): Promise<T> {
  if (!acquireChannel.hasSubscribers) return run();
  const isRefusal = (ending: unknown): boolean => ending === undefined || ending instanceof LockBusyError;
  const publish = (event: EndEvent): void => acquireChannel.publish(event);
  return observe({ operation, prefix, names: [name], signal, isRefusal, publish }, run);
}

/** `grantedAt` is on the monotonic clock of `home`. */
export function publishLease(
  what: 'release' | 'loss',
  home: { readonly prefix: string; readonly runtime: { monotonic(): number } },
  lease: { readonly name: string; readonly fence: number; readonly loss: unknown },
  grantedAt: number,
): void {
  const channel = what === 'release' ? releaseChannel : lossChannel;
  if (!channel.hasSubscribers) return;
  const { name, fence, loss } = lease;
  channel.publish({
    prefix: home.prefix,
    fence,
    heldMs: home.runtime.monotonic() - grantedAt,
    reveal: () => ({ names: [name], error: loss }),
  } satisfies LeaseEvent);
}
