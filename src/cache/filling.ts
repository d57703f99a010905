import { describe, MAX_TTL_MS } from '../common/checks.ts';
import { OptionError, ValueError } from '../errors.ts';
import { afterWrite } from '../store/moment.ts';
import { type CallOptions, checkVersion } from './call-options.ts';
import type { TagVersions, Value, Version } from './entry/entry.ts';
import type { Parts } from './parts.ts';
import type { Settings } from './settings.ts';

/** Room in a record for its header, markers and lease. Tags are counted on top. */
const HEADER_BYTES = 2048;

/** A value's lifetime with its jitter. 0 means "do not cache". */
export function lifetimeOf(value: unknown, ttlMs: CallOptions['ttlMs'], settings: Settings): number {
  const base = typeof ttlMs === 'function' ? checkComputed(ttlMs(value as never)) : (ttlMs ?? settings.ttlMs);
  if (base === 0) return 0;
  const { jitterMs, runtime } = settings;
  if (jitterMs === undefined) return base - Math.floor(runtime.random() * (base / 10));
  return base + Math.floor(runtime.random() * (jitterMs + 1));
}

/** A computed lifetime often has a fraction, which is dropped. */
function checkComputed(ms: unknown): number {
  if (typeof ms === 'number' && ms >= 0 && ms <= MAX_TTL_MS) return Math.floor(ms);
  throw new OptionError('ttlMs', `must return from 0 to ${MAX_TTL_MS} milliseconds; got ${describe(ms)}.`);
}

export function versionOf(value: unknown, settings: Settings): Version | undefined {
  if (!settings.versionOf || value === undefined || value === null) return undefined;
  return checkVersion('versionOf', settings.versionOf(value));
}

/** What to put in the entry, or `undefined` if it is not to be cached. Reports a value that is too large. */
export function storable(
  key: string,
  payload: string,
  freshMs: number,
  tags: TagVersions,
  { settings, gateway }: Parts,
): Value | undefined {
  if (freshMs === 0) return undefined;
  // During a refresh the record holds the tags twice: the value's and the lease's.
  const reserved = HEADER_BYTES + (tags.length > 0 ? 2 * Buffer.byteLength(JSON.stringify(tags)) : 0);
  if (gateway.fits(payload, reserved)) {
    return {
      payload,
      filledAt: afterWrite(0),
      freshMs,
      graceMs: settings.graceMs,
      shape: settings.shape,
      tags,
    };
  }
  const { label, maxDataBytes } = settings.store;
  const limit = `the ${label} store takes ${maxDataBytes - reserved}`;
  const message = `A value of ${Buffer.byteLength(payload)} bytes was not cached: ${limit}.`;
  settings.reporter.report(new ValueError('VALUE_TOO_LARGE', message, { key }));
  return undefined;
}
