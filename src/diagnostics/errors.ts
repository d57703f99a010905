import type { LeaseKitError } from '../errors.ts';
import { errorChannel } from './channels.ts';
import type { AbsorbedErrorEvent } from './events.ts';

export function publishAbsorbed(prefix: string, error: LeaseKitError): void {
  if (!errorChannel.hasSubscribers) return;
  errorChannel.publish({
    prefix,
    errorType: error.code,
    reveal: () => ({ names: error.key === undefined ? [] : [error.key], error }),
  } satisfies AbsorbedErrorEvent);
}
