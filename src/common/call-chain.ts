import { AsyncLocalStorage } from 'node:async_hooks';
import { isThenable } from './thenable.ts';

type Callback<Argument, T> = (argument: Argument) => T | PromiseLike<T>;

/** An ORM's query runs only once its `then` is called, which must happen inside the frame too. */
function start<Argument, T>(callback: Callback<Argument, T>, argument: Argument): T | Promise<T> {
  const result = callback(argument);
  return isThenable(result) ? Promise.resolve(result as PromiseLike<T>) : (result as T);
}

/**
 * Tells a call which of our callbacks it runs inside. Before Node 24 such tracking slows every promise in
 * the process, so it is switched off while no callback is running.
 */
export class CallChain<Frame> {
  readonly #storage = new AsyncLocalStorage<Frame>();
  #open = 0;

  /** The innermost frame. It may have been left: timers and sockets outlive the callback that made them. */
  current(): Frame | undefined {
    return this.#open === 0 ? undefined : this.#storage.getStore();
  }

  /** Runs `callback` inside `frame`. Call `leave` once for each `enter`, when the callback has settled. */
  enter<Argument, T>(frame: Frame, callback: Callback<Argument, T>, argument: Argument): T | Promise<T> {
    this.#open++;
    return this.#storage.run(frame, start<Argument, T>, callback, argument);
  }

  leave(): void {
    if (--this.#open === 0) this.#storage.disable();
  }
}
