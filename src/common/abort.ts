interface Listeners {
  readonly callbacks: Set<() => void>;
  readonly dispatch: () => void;
}

const listeners = new WeakMap<AbortSignal, Listeners>();

/**
 * Calls `callback` when `signal` aborts, until the returned function is called. Thousands of calls may
 * share one signal, so they share one event listener: Node warns past ten and slows with each.
 */
export function onAbort(signal: AbortSignal, callback: () => void): () => void {
  let shared = listeners.get(signal);
  if (!shared) {
    const callbacks = new Set<() => void>();
    shared = { callbacks, dispatch: () => [...callbacks].map((each) => each()) };
    listeners.set(signal, shared);
  }
  const { callbacks, dispatch } = shared;
  if (callbacks.size === 0) signal.addEventListener('abort', dispatch, { once: true });
  callbacks.add(callback);
  return () => {
    callbacks.delete(callback);
    if (callbacks.size === 0) signal.removeEventListener('abort', dispatch);
  };
}

/** Settles as `work` does, or rejects with the signal's reason as soon as it aborts. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    if (signal.aborted) reject(signal.reason);
    const stopListening = onAbort(signal, () => reject(signal.reason));
    work.then(resolve, reject).then(stopListening);
  });
}
