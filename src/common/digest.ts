import { createHash } from 'node:crypto';

/** 64 bits that stand for a JSON value, in hexadecimal. */
export function digest(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 16);
}
