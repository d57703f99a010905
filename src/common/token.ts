import { randomBytes } from 'node:crypto';

export const TOKEN_LENGTH = 12;

let pool = '';
let used = 0;

/** 72 random bits as URL-safe text. Drawn in bulk, since a call into the generator costs microseconds. */
export function randomToken(): string {
  if (used === pool.length) {
    pool = randomBytes(9 * 256).toString('base64url');
    used = 0;
  }
  used += TOKEN_LENGTH;
  return pool.slice(used - TOKEN_LENGTH, used);
}
