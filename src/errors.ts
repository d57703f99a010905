/** What an error is about, besides its message. */
export interface ErrorDetails {
  readonly key?: string | undefined;
  readonly option?: string | undefined;
  readonly cause?: unknown;
}

/** The base of every error that leasekit raises. `code` is stable; messages are not. */
export class LeaseKitError extends Error {
  // Each class spells its name out, since minifiers rename classes.
  override name = 'LeaseKitError';
  readonly code: string;
  /** The key, tag or lock name concerned, where there is one. */
  readonly key: string | undefined;
  /** The option concerned, where there is one. */
  readonly option: string | undefined;

  constructor(code: string, message: string, details: ErrorDetails = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.code = code;
    this.key = details.key;
    this.option = details.option;
  }
}

/** An option is unknown, missing or out of range. */
export class OptionError extends LeaseKitError {
  override name = 'OptionError';

  constructor(option: string, problem: string) {
    super('INVALID_OPTION', `Option ${option} ${problem}`, { option });
  }
}

/** A key, tag or callback is not what the method takes. */
export class ArgumentError extends LeaseKitError {
  override name = 'ArgumentError';

  constructor(message: string, details?: ErrorDetails) {
    super('INVALID_ARGUMENT', message, details);
  }
}

/** The store failed, did not answer in time, or kept changing. A write may or may not have happened. */
export class StoreError extends LeaseKitError {
  override name = 'StoreError';

  constructor(
    code: 'STORE_UNAVAILABLE' | 'STORE_TIMEOUT' | 'STORE_CONTENDED',
    message: string,
    details?: ErrorDetails,
  ) {
    super(code, message, details);
  }
}

/** A value cannot be stored, or a stored record cannot be read. */
export class ValueError extends LeaseKitError {
  override name = 'ValueError';
  /** Where in the value the offending field is, such as `value.items[2].price`. */
  readonly path: string | undefined;

  constructor(
    code: 'UNSUPPORTED_VALUE' | 'VALUE_TOO_LARGE' | 'DAMAGED_RECORD',
    message: string,
    details: ErrorDetails & { readonly path?: string } = {},
  ) {
    super(code, message, details);
    this.path = details.path;
  }
}

/** A call would wait for itself: a loader needs its own key, or a holder asks for its own lock. */
export class CycleError extends LeaseKitError {
  override name = 'CycleError';

  constructor(message: string, key: string) {
    super('CYCLE', message, { key });
  }
}

/** A load found no free place under `maxConcurrentLoads` in time. */
export class OverloadedError extends LeaseKitError {
  override name = 'OverloadedError';

  constructor(message: string) {
    super('OVERLOADED', message, { option: 'maxConcurrentLoads' });
  }
}

/** A lease ran out, or was taken, while its holder was still working. */
export class LeaseLostError extends LeaseKitError {
  override name = 'LeaseLostError';

  constructor(message: string, details?: ErrorDetails) {
    super('LEASE_LOST', message, details);
  }
}

/** A lock did not come free within `waitMs`. */
export class LockBusyError extends LeaseKitError {
  override name = 'LockBusyError';

  constructor(message: string, key: string) {
    super('LOCK_BUSY', message, { key });
  }
}

/** A resource has seen a higher fence, so the lock has passed to somebody else. */
export class StaleFenceError extends LeaseKitError {
  override name = 'StaleFenceError';
  readonly fence: number;
  readonly highestFence: number;

  constructor(resource: string, fence: number, highestFence: number, cause: unknown) {
    const message = `Fence ${fence} is stale: ${JSON.stringify(resource)} has seen fence ${highestFence}.`;
    super('STALE_FENCE', message, { key: resource, cause });
    this.fence = fence;
    this.highestFence = highestFence;
  }
}

/** Processes on one prefix disagree about an option that they must share. Reported, never thrown. */
export class MismatchError extends LeaseKitError {
  override name = 'MismatchError';

  constructor(option: string, consequence: string) {
    super('OPTION_MISMATCH', `Not every process on this prefix sets ${option}. ${consequence}`, { option });
  }
}

/** The store cannot do what was asked of it. */
export class UnsupportedError extends LeaseKitError {
  override name = 'UnsupportedError';

  constructor(message: string, details?: ErrorDetails) {
    super('UNSUPPORTED', message, details);
  }
}

/** A change feed was refused, cannot reach its database, is behind, or met a row whose keys it cannot tell. */
export class FeedError extends LeaseKitError {
  override name = 'FeedError';

  constructor(
    code: 'FEED_REFUSED' | 'FEED_UNAVAILABLE' | 'FEED_TIMEOUT' | 'FEED_SLOT_LOST' | 'FEED_UNMAPPED_ROW',
    message: string,
    details?: ErrorDetails,
  ) {
    super(code, message, details);
  }
}

/** The instance was used after `close()`. */
export class ClosedError extends LeaseKitError {
  override name = 'ClosedError';

  constructor(what: string) {
    super('CLOSED', `This ${what} has been closed.`);
  }
}

/** One store failure is shared by a whole batch. This is the copy for the caller of one key. */
export function aboutKey(error: unknown, key: string | undefined): unknown {
  if (!(error instanceof StoreError) || error.key !== undefined) return error;
  return new StoreError(error.code as 'STORE_UNAVAILABLE', error.message, { key, cause: error.cause });
}

/** The message of anything that was thrown. */
export function messageOf(error: unknown): string {
  // A refused connection to a host with several addresses has a code and no message.
  if (error instanceof Error) return error.message || (error as NodeJS.ErrnoException).code || error.name;
  try {
    return String(error);
  } catch {
    return 'an object that cannot be shown as text';
  }
}
