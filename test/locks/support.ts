import { onTestFinished } from 'vitest';
import { RUNTIME, systemRuntime } from '../../src/common/runtime.ts';
import { Locks, type LocksOptions, memoryStore, type Store, type Swap } from '../../src/index.ts';
import { decodeQueue } from '../../src/locks/queue-rules.ts';
import { namespace, recordName } from '../../src/store/names.ts';
import { until } from '../support/until.ts';

/** Closed when the test ends. What it reports is in `errors`. */
export function newLocks(options: LocksOptions & object) {
  const errors: Error[] = [];
  const locks = new Locks({
    storeTimeoutMs: 10_000,
    onError: (error) => void errors.push(error),
    ...options,
  });
  onTestFinished(() => locks.close());
  return Object.assign(locks, { errors });
}

export function aborted(signal: AbortSignal): Promise<unknown> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve(signal.reason);
    signal.addEventListener('abort', () => resolve(signal.reason));
  });
}

export const storeName = (prefix: string, kind: 'l' | 'q' | 'o', name: string) =>
  recordName(namespace(prefix, kind), name);

export function untilQueued(store: Store, prefix: string, name: string, length: number) {
  return until(`${length} in the queue`, async () => {
    const [seen] = await store.read([storeName(prefix, 'q', name)]);
    return !(seen instanceof Error) && decodeQueue(seen.data, seen.now).length === length;
  });
}

/** Replaces or deletes a record behind the locks' backs. */
export async function overwrite(store: Store, name: string, data: string | undefined) {
  const draft = data === undefined ? undefined : { data, ttlMs: 60_000 };
  await store.swap([{ name, expected: '*', draft }]);
}

type Send = () => ReturnType<Store['swap']>;

/** A way to `inner` that counts requests, and whose swaps a test can hold, fail or repeat. */
export function tap(inner: Store = memoryStore()) {
  const tapped = {
    inner,
    requests: 0,
    onSwap: (send: Send, _swaps: readonly Swap[]) => send(),
    /** Takes over the next swap only. */
    nextSwap(handler: (send: Send) => ReturnType<Send>) {
      tapped.onSwap = (send) => {
        tapped.onSwap = (later) => later();
        return handler(send);
      };
    },
    store: {
      label: inner.label,
      clock: inner.clock,
      maxBatch: inner.maxBatch,
      maxDataBytes: inner.maxDataBytes,
      bus: inner.bus,
      read(names) {
        tapped.requests++;
        return inner.read(names);
      },
      swap(swaps) {
        tapped.requests++;
        return tapped.onSwap(() => inner.swap(swaps), swaps);
      },
    } as Store,
  };
  return tapped;
}

/** Options for an instance whose clocks a test can move, without its timers noticing. */
export function movableClocks() {
  const ahead = { monotonic: 0, wall: 0 };
  const runtime = {
    ...systemRuntime,
    monotonic: () => performance.now() + ahead.monotonic,
    wall: () => Date.now() + ahead.wall,
  };
  return { ahead, options: { [RUNTIME]: runtime } };
}
