import type { Source } from '../cache/types.ts';
import { LeaseKitError } from '../errors.ts';
import { startChannel } from './channels.ts';
import type { EndEvent, Follower, Operation, StartEvent } from './events.ts';

/** An operation, and how to tell of its end. */
export interface Subject<T> {
  readonly operation: Operation;
  readonly prefix: string;
  readonly names: readonly string[];
  readonly signal?: AbortSignal | undefined;
  isRefusal?(resultOrError: unknown): boolean;
  sourcesOf?(result: T): readonly Source[];
  publish(event: EndEvent, sources: readonly Source[]): void;
}

/** Runs an operation between its two events. It settles as `run` does. */
export async function observe<T>(subject: Subject<T>, run: () => T | PromiseLike<T>): Promise<T> {
  const { operation, prefix, names } = subject;
  const followers = announce(subject);
  const startedAt = performance.now();
  const end = (outcome: EndEvent['outcome'], sources: readonly Source[], error?: unknown): void => {
    const event: EndEvent = {
      operation,
      prefix,
      count: names.length,
      durationMs: performance.now() - startedAt,
      outcome,
      errorType: outcome === 'failed' ? errorTypeOf(error) : undefined,
      reveal: () => ({ names: [...names], error }),
    };
    subject.publish(event, sources);
    for (const follower of followers) shielded(() => follower.end?.(event, sources));
  };
  try {
    const result = await runWithin(followers, run);
    end(subject.isRefusal?.(result) ? 'refused' : 'ok', subject.sourcesOf?.(result) ?? []);
    return result;
  } catch (error) {
    end(
      isAbort(error, subject.signal) ? 'aborted' : subject.isRefusal?.(error) ? 'refused' : 'failed',
      [],
      error,
    );
    throw error;
  }
}

/** A loader that ignores its signal may still fail of its own. */
function isAbort(error: unknown, signal: AbortSignal | undefined): boolean {
  return signal?.aborted === true && (error === signal.reason || errorTypeOf(error) === 'AbortError');
}

/** Says what kind of failure it was, without quoting it. */
function errorTypeOf(error: unknown): string {
  if (error instanceof LeaseKitError) return error.code;
  return error instanceof Error ? error.name : typeof error;
}

function announce({ operation, prefix, names }: Subject<unknown>): Follower[] {
  const followers: Follower[] = [];
  if (!startChannel.hasSubscribers) return followers;
  startChannel.publish({
    operation,
    prefix,
    count: names.length,
    reveal: () => ({ names: [...names], error: undefined }),
    follow: (follower) => void followers.push(follower),
  } satisfies StartEvent);
  return followers;
}

/** Runs `run` exactly once and at once, whatever the followers do. */
function runWithin<T>(followers: readonly Follower[], run: () => T | PromiseLike<T>): T | PromiseLike<T> {
  const [first, ...rest] = followers;
  if (!first) return run();
  let running: Promise<T> | undefined;
  const proceed = (): Promise<T> => (running ??= (async () => runWithin(rest, run))());
  shielded(() => first.within?.(() => void proceed()));
  return proceed();
}

/** A follower's fault is raised as Node raises a subscriber's: apart from the operation. */
function shielded(callback: () => void): void {
  try {
    callback();
  } catch (error) {
    process.nextTick(() => {
      throw error;
    });
  }
}
