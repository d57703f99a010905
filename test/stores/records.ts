import { type Draft, type Seen, type Store, UNGUARDED } from '../../src/store/contract.ts';

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

export const draft = (data: string, rest: Partial<Draft> = {}): Draft => ({ data, ttlMs: 600_000, ...rest });

function only([result]: readonly (Seen | Error)[]): Seen {
  if (result instanceof Error) throw result;
  return result;
}

export const read = async (store: Store, name: string, create?: Draft) =>
  only(await store.read([name], create));

export const swap = async (store: Store, name: string, expected: string, next?: Draft) =>
  only(await store.swap([{ name, expected, draft: next }]));

export const put = (store: Store, name: string, next: Draft) => swap(store, name, UNGUARDED, next);
