import { describe } from '../../common/checks.ts';
import { ArgumentError } from '../../errors.ts';

/** What the store uses of a `Pool` from `pg`. */
export interface PostgresPool {
  query(config: { text: string; name?: string; values?: unknown[] }): Promise<unknown>;
}

export type Row = readonly (string | null)[];

export const INSUFFICIENT_PRIVILEGE = '42501';

/** Every column arrives as text, whatever parsers the application has installed. */
export const AS_TEXT: object = { getTypeParser: () => String };
export const AS_ROWS: object = { rowMode: 'array', types: AS_TEXT };

export function checkPool(pool: PostgresPool): void {
  if (typeof pool?.query === 'function') return;
  const got = typeof pool === 'string' ? 'a string. Pass new Pool({ connectionString })' : describe(pool);
  throw new ArgumentError(`The pool must be a Pool from the pg package; got ${got}.`);
}

export function sqlStateOf(error: unknown): string | undefined {
  return (error as { code?: string } | undefined)?.code;
}
