import { type Arguments, checkName, type OptionTypes, optionValue } from '../arguments.ts';
import { parseDuration } from '../duration.ts';
import { UsageError } from '../failure.ts';
import { type Address, parseAddress } from './address.ts';

/** The store that a subcommand works on. */
export interface Target {
  readonly address: Address;
  /** The deadline for connecting, and of each call. */
  readonly timeoutMs: number;
  /** Where each call has less than that. */
  readonly callTimeoutMs?: number;
}

export const STORE_OPTIONS: OptionTypes = {
  url: { type: 'string' },
  prefix: { type: 'string' },
  timeout: { type: 'string' },
};

export const STORE_HELP = `  --url URL           The store. Required, unless LEASEKIT_URL is set:
                      redis://, rediss://, valkey:// (any one node of a
                      Cluster will do), postgres:// or memcached://
  --timeout DURATION  How long the store may take to answer. Default: 3s`;

export const DEFAULT_LOCK_PREFIX = 'leasekit';

export function targetOf(args: Arguments): Target {
  const given = optionValue(args, 'url');
  const url = given ?? args.environment.LEASEKIT_URL;
  if (!url) throw new UsageError('No store was named. Give --url URL, or set LEASEKIT_URL.');
  return {
    address: parseAddress(given ? '--url' : 'LEASEKIT_URL', url),
    timeoutMs: parseDuration('--timeout', optionValue(args, 'timeout') ?? '3s', 1, 600_000),
  };
}

/** A cache has no default prefix: on a wrong one, an invalidation would succeed and change nothing. */
export function prefixOf(args: Arguments, fallback?: string): string {
  const prefix = optionValue(args, 'prefix') ?? fallback;
  if (prefix === undefined) throw new UsageError("Give --prefix, the prefix of your application's cache.");
  return checkName('prefix', prefix);
}
