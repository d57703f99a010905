import { hostname } from 'node:os';
import { checkInteger, checkOptionNames, describe } from '../common/checks.ts';
import { processWide } from '../common/process-wide.ts';
import { OptionError, UnsupportedError } from '../errors.ts';
import { STORE_OPTION_NAMES, type StoreSettings, storeSettings } from '../store/store-options.ts';
import { memoryStore } from '../stores/in-process/store.ts';
import { MAX_POLL_MS } from './queue-rules.ts';
import type { LocksOptions } from './types.ts';

const MIN_LEASE_MS = 20;
const OWNER = /^[^\p{Cc}\p{Cs}]{1,300}$/u;

export interface LockSettings extends StoreSettings {
  readonly leaseMs: number;
  readonly waitMs: number;
  readonly pollMs: number;
  readonly owner: string;
}

export function lockSettings(options: LocksOptions): LockSettings {
  checkOptionNames(options, [...STORE_OPTION_NAMES, 'leaseMs', 'waitMs', 'pollMs', 'owner']);
  // Shared, so that instances without a store exclude each other.
  const settings = storeSettings(options, () => processWide('lockStore', memoryStore));
  const { label, refusesLocks } = settings.store;
  if (refusesLocks !== undefined) {
    const message = `The ${label} store cannot hold locks, because ${refusesLocks.replace(/\.$/, '')}.`;
    throw new UnsupportedError(message, { option: 'store' });
  }
  const { owner = `${hostname()}:${process.pid}` } = options;
  if (typeof owner !== 'string' || !OWNER.test(owner)) {
    throw new OptionError('owner', `must be 1 to 300 printable characters; got ${describe(owner)}.`);
  }
  return {
    ...settings,
    leaseMs: checkLeaseMs(options.leaseMs, 10_000),
    waitMs: checkWaitMs(options.waitMs, 30_000),
    pollMs: checkInteger('pollMs', options.pollMs ?? 100, 1, MAX_POLL_MS),
    owner,
  };
}

export function checkLeaseMs(value: unknown, fallback: number): number {
  return value === undefined ? fallback : checkInteger('leaseMs', value, MIN_LEASE_MS);
}

export function checkWaitMs(value: unknown, fallback: number): number {
  if (value === undefined) return fallback;
  return value === Number.POSITIVE_INFINITY ? value : checkInteger('waitMs', value, 0);
}
