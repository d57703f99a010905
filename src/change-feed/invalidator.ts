import { setTimeout as sleep } from 'node:timers/promises';
import { abortable } from '../common/abort.ts';
import { UnsupportedError } from '../errors.ts';
import type { Names } from './backlog.ts';
import type { FeedCache, Target } from './options.ts';
import { refusal } from './refusals.ts';

const FIRST_RETRY_MS = 20;
const LONGEST_RETRY_MS = 1000;
/** Trying again cannot help with these. */
const FINAL_CODES: readonly unknown[] = ['CLOSED', 'FEED_REFUSED', 'INVALID_ARGUMENT'];

export interface Patience {
  /** After failing for this long, give up, so that a process that can reach the cache may take over. */
  readonly limitMs: number;
  readonly signal: AbortSignal;
  readonly onFailure: (error: unknown) => void;
}

async function persist(call: () => Promise<unknown>, patience: Patience): Promise<void> {
  const { limitMs, signal } = patience;
  const deadline = performance.now() + limitMs;
  for (let waitMs = FIRST_RETRY_MS; ; waitMs = Math.min(2 * waitMs, LONGEST_RETRY_MS)) {
    signal.throwIfAborted();
    try {
      await abortable(call(), signal);
      return;
    } catch (error) {
      const isFinal = signal.aborted || FINAL_CODES.includes((error as { code?: unknown })?.code);
      if (isFinal || performance.now() >= deadline) throw error;
      patience.onFailure(error);
    }
    await sleep(waitMs, undefined, { signal });
  }
}

async function clear(cache: FeedCache, table: string): Promise<void> {
  try {
    await cache.clear();
  } catch (error) {
    if (!(error instanceof UnsupportedError)) throw error;
    const fix = `Give all its entries one tag, and set tables.${table}.tableTag to it.`;
    throw refusal(
      `The cache of ${table} cannot be cleared, as a new slot or a TRUNCATE needs. ${fix}`,
      table,
    );
  }
}

/** Resolves once the names, and everything cached from `resets`, have been invalidated. */
export async function invalidate(
  names: ReadonlyMap<FeedCache, Names>,
  resets: Iterable<Target>,
  patience: Patience,
): Promise<void> {
  const calls: (() => Promise<unknown>)[] = [];
  const cleared = new Map<FeedCache, string>();
  for (const { table, cache, tableTag } of new Set(resets)) {
    if (tableTag) calls.push(() => cache.invalidateTags([tableTag]));
    else cleared.set(cache, table);
  }
  for (const [cache, table] of cleared) calls.push(() => clear(cache, table));
  for (const [cache, { keys, tags }] of names) {
    if (keys.size > 0) calls.push(() => cache.invalidate([...keys]));
    if (tags.size > 0) calls.push(() => cache.invalidateTags([...tags]));
  }
  await Promise.all(calls.map((call) => persist(call, patience)));
}
