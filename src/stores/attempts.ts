import { StoreError } from '../errors.ts';

/** How often a store tries one swap whose record keeps changing into another that it matches. */
export const MAX_ATTEMPTS = 100;

export function contended(): StoreError {
  return new StoreError('STORE_CONTENDED', `A record changed under ${MAX_ATTEMPTS} attempts to write it.`);
}

/** Turns a rejection into the result for one name. */
export function asError(failure: unknown): Error {
  return failure instanceof Error ? failure : new Error(String(failure));
}
