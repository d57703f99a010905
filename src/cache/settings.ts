import {
  checkCallbackOption,
  checkInteger,
  checkOptionNames,
  describe,
  MAX_TTL_MS,
  MAX_WAIT_MS,
} from '../common/checks.ts';
import { OptionError } from '../errors.ts';
import type { Store } from '../store/contract.ts';
import { STORE_OPTION_NAMES, type StoreSettings, storeSettings } from '../store/store-options.ts';
import { memoryStore } from '../stores/in-process/store.ts';
import { checkTypes, type ValueTypes } from '../values/types.ts';
import type { Policy } from './entry/entry.ts';
import { GUESSING } from './stranger.ts';
import type { LeaseCacheOptions, MemoryOptions } from './types.ts';

const MIN_FLOOR_MS = 60_000;
const MAX_SHAPE_LENGTH = 100;

const OPTION_NAMES = [
  ...STORE_OPTION_NAMES,
  'ttlMs',
  'jitterMs',
  'leaseMs',
  'maxLoadMs',
  'waitMs',
  'pollMs',
  'staleMs',
  'graceMs',
  'minLoadIntervalMs',
  'maxConcurrentLoads',
  'memory',
  'versionOf',
  'replicaLagMs',
  'shape',
  'types',
];

/** A cache's options, checked and with their defaults. */
export interface Settings extends StoreSettings, Policy {
  readonly ttlMs: number;
  readonly jitterMs: number | undefined;
  readonly maxLoadMs: number;
  readonly waitMs: number;
  readonly pollMs: number;
  readonly maxConcurrentLoads: number | undefined;
  readonly memory: Required<MemoryOptions> | undefined;
  readonly versionOf: ((value: unknown) => unknown) | undefined;
  readonly types: ValueTypes;
}

export function cacheSettings(options: LeaseCacheOptions): Settings {
  checkOptionNames(options, OPTION_NAMES);
  checkCallbackOption('versionOf', options.versionOf);
  const { jitterMs, maxConcurrentLoads } = options;
  const stored = storeSettings(options, memoryStore);
  const times = loadTimes(options);
  const replicaLagMs = checkInteger('replicaLagMs', options.replicaLagMs ?? 0, 0);
  return {
    ...stored,
    ...times,
    ttlMs: checkInteger('ttlMs', options.ttlMs, 1, MAX_TTL_MS),
    jitterMs: jitterMs === undefined ? undefined : checkInteger('jitterMs', jitterMs, 0, MAX_TTL_MS),
    pollMs: checkInteger('pollMs', options.pollMs ?? 50, 1),
    staleMs: checkInteger('staleMs', options.staleMs ?? 0, 0, MAX_TTL_MS),
    graceMs: checkInteger('graceMs', options.graceMs ?? 0, 0, MAX_TTL_MS),
    maxConcurrentLoads:
      maxConcurrentLoads === undefined || maxConcurrentLoads === Number.POSITIVE_INFINITY
        ? undefined
        : checkInteger('maxConcurrentLoads', maxConcurrentLoads, 1),
    memory: memoryLimits(options.memory, stored.store),
    versionOf: options.versionOf,
    versioned: options.versionOf !== undefined,
    replicaLagMs,
    floorMs: Math.max(MIN_FLOOR_MS, times.maxLoadMs, replicaLagMs),
    guessing: GUESSING in options,
    shape: checkShape(options.shape),
    types: checkTypes(options.types ?? {}),
  };
}

function loadTimes(
  options: LeaseCacheOptions,
): Pick<Settings, 'leaseMs' | 'maxLoadMs' | 'waitMs' | 'minLoadIntervalMs'> {
  const givenLeaseMs =
    options.leaseMs === undefined ? undefined : checkInteger('leaseMs', options.leaseMs, 1);
  const maxLoadMs = checkInteger('maxLoadMs', options.maxLoadMs ?? givenLeaseMs ?? 30_000, 1);
  const leaseMs = givenLeaseMs ?? Math.min(2000, maxLoadMs);
  if (maxLoadMs < leaseMs) throw new OptionError('maxLoadMs', `may not be below leaseMs (${leaseMs}).`);
  const minLoadIntervalMs = checkInteger('minLoadIntervalMs', options.minLoadIntervalMs ?? 0, 0);
  const waitMs = checkInteger(
    'waitMs',
    options.waitMs ?? Math.min(10_000 + minLoadIntervalMs, MAX_WAIT_MS),
    0,
  );
  if (waitMs < minLoadIntervalMs) {
    const reason = 'or waiters would give up and load before the next lease is due';
    throw new OptionError('waitMs', `may not be below minLoadIntervalMs (${minLoadIntervalMs}), ${reason}.`);
  }
  return { leaseMs, maxLoadMs, waitMs, minLoadIntervalMs };
}

function memoryLimits(memory: LeaseCacheOptions['memory'], store: Store): Settings['memory'] {
  if (memory === undefined || memory === false) return undefined;
  const limits = memory === true ? {} : memory;
  if (typeof limits !== 'object' || limits === null) {
    throw new OptionError(
      'memory',
      `must be true, false or { maxEntries, maxBytes }; got ${describe(memory)}.`,
    );
  }
  checkOptionNames(limits, ['maxEntries', 'maxBytes']);
  if (!store.bus) {
    const reason = 'has no publish and subscribe, so an invalidation could not reach the other processes';
    throw new OptionError('memory', `cannot be used here: the ${store.label} store ${reason}.`);
  }
  return {
    maxEntries: checkInteger('memory.maxEntries', limits.maxEntries ?? 100_000, 0, 2 ** 23),
    maxBytes: checkInteger('memory.maxBytes', limits.maxBytes ?? 64 * 2 ** 20, 1, Number.MAX_SAFE_INTEGER),
  };
}

function checkShape(shape: unknown): string {
  if (shape === undefined) return '';
  const label = Number.isFinite(shape) ? String(shape) : shape;
  if (typeof label === 'string' && label !== '' && label.length <= MAX_SHAPE_LENGTH) return label;
  const wanted = `a number, or a string of 1 to ${MAX_SHAPE_LENGTH} characters`;
  throw new OptionError('shape', `must be ${wanted}; got ${describe(shape)}.`);
}
