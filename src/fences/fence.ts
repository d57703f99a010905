import { describe } from '../common/checks.ts';
import { ArgumentError } from '../errors.ts';

export function checkFenceValue(fence: unknown): void {
  if (Number.isSafeInteger(fence) && (fence as number) > 0) return;
  const hint = typeof fence === 'string' ? ' Convert it with Number().' : '';
  throw new ArgumentError(
    `A fence is a positive safe integer, as in lease.fence; got ${describe(fence)}.${hint}`,
  );
}
