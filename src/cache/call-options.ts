import {
  checkInteger,
  checkKeys,
  checkOptionNames,
  checkSignal,
  describe,
  MAX_TTL_MS,
} from '../common/checks.ts';
import { ArgumentError, OptionError } from '../errors.ts';
import type { Version } from './entry/entry.ts';
import type { GetOptions } from './types.ts';

export const MAX_TAGS = 64;
export const MAX_TAG_LENGTH = 512;

/** The options of one read or `set`, checked. */
export interface CallOptions {
  readonly ttlMs: number | ((value: never) => number) | undefined;
  readonly tags: readonly string[];
  readonly signal: AbortSignal | undefined;
}

export const NO_OPTIONS: CallOptions = { ttlMs: undefined, tags: [], signal: undefined };
const READ_OPTION_NAMES = ['ttlMs', 'tags', 'signal'];

export function callOptions(
  options: GetOptions<never> | undefined,
  known: readonly string[] = READ_OPTION_NAMES,
): CallOptions {
  if (options === undefined) return NO_OPTIONS;
  checkOptionNames(options, known);
  const { ttlMs, tags, signal } = options;
  if (ttlMs !== undefined && typeof ttlMs !== 'function') checkInteger('ttlMs', ttlMs, 1, MAX_TTL_MS);
  checkSignal(signal);
  return { ttlMs, tags: tags === undefined ? NO_OPTIONS.tags : checkEntryTags(tags), signal };
}

/** One tag or an array of them, as an array without repeats. */
export function checkTags(tags: unknown): string[] {
  const list = checkKeys(tags, 'tag');
  const long = list.find((tag) => tag.length > MAX_TAG_LENGTH);
  if (long)
    throw new ArgumentError(`A tag has at most ${MAX_TAG_LENGTH} characters; this one has ${long.length}.`);
  return list;
}

/** As `checkTags`, for the tags of one entry. */
export function checkEntryTags(tags: unknown): string[] {
  const list = checkTags(tags);
  if (list.length <= MAX_TAGS) return list;
  throw new ArgumentError(`An entry has at most ${MAX_TAGS} tags; this one has ${list.length}.`, {
    option: 'tags',
  });
}

export function checkVersion(option: 'version' | 'versionOf', version: unknown): Version {
  if (typeof version === 'bigint' || Number.isFinite(version)) return version as Version;
  const verb = option === 'version' ? 'be' : 'return';
  throw new OptionError(option, `must ${verb} a finite number or a bigint; got ${describe(version)}.`);
}
