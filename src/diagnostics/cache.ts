import type { LoadContext, ReadResult, Source } from '../cache/types.ts';
import { changeChannel, loadChannel, readChannel, refusedFillChannel } from './channels.ts';
import type { ChangeOperation, EndEvent, ReadEvent, ReadOperation, RefusedFillEvent } from './events.ts';
import { observe } from './observe.ts';

/** Publishes one event for each key. The arguments are the caller's, and have not been checked yet. */
export function observeReads<T extends ReadResult<unknown> | ReadResult<unknown>[]>(
  operation: ReadOperation,
  prefix: string,
  keys: readonly string[],
  signal: AbortSignal | undefined,
  run: () => Promise<T>,
): Promise<T> {
  const names = Array.isArray(keys) ? Array.from(keys, (key) => (typeof key === 'string' ? key : '')) : [];
  const publish = (call: EndEvent, sources: readonly Source[]): void => {
    for (const [index, name] of names.entries()) {
      const reveal: ReadEvent['reveal'] = () => ({ names: [name], error: call.reveal().error });
      readChannel.publish({
        ...call,
        operation,
        count: 1,
        source: sources[index],
        reveal,
      } satisfies ReadEvent);
    }
  };
  const sourcesOf = (result: T): Source[] =>
    Array.isArray(result) ? result.map(({ source }) => source) : [result.source];
  return observe({ operation, prefix, names, signal, sourcesOf, publish }, run);
}

/** The same loader, with events around its call. */
export function observedLoader<T>(
  prefix: string,
  loads: readonly { readonly key: string }[],
  loader: (context: LoadContext) => T | PromiseLike<T>,
): (context: LoadContext) => Promise<T> {
  const names = loads.map(({ key }) => key);
  const publish = (event: EndEvent): void => loadChannel.publish(event);
  return (context) =>
    observe({ operation: 'load', prefix, names, signal: context.signal, publish }, () => loader(context));
}

export function observeChange<T>(
  operation: ChangeOperation,
  prefix: string,
  names: readonly string[],
  run: () => Promise<T>,
): Promise<T> {
  if (!changeChannel.hasSubscribers) return run();
  const isRefusal = (result: unknown): boolean => operation === 'set' && result === false;
  const publish = (event: EndEvent): void => changeChannel.publish(event);
  return observe({ operation, prefix, names, isRefusal, publish }, run);
}

export function publishRefusedFill(prefix: string, key: string, source: Source): void {
  if (!refusedFillChannel.hasSubscribers) return;
  const reveal: RefusedFillEvent['reveal'] = () => ({ names: [key], error: undefined });
  refusedFillChannel.publish({ prefix, source, reveal } satisfies RefusedFillEvent);
}
