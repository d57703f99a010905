import { unescape as unescapeName } from 'node:querystring';
import { inspect as format } from 'node:util';
import { type Inspection, LeaseCache, type Store, type ValueType } from '../index.ts';
import { onlyName, type Subcommand } from './arguments.ts';
import { withStore } from './connect/open.ts';
import { prefixOf, STORE_HELP, STORE_OPTIONS, targetOf } from './connect/target.ts';
import { formatDuration } from './duration.ts';
import { EXIT } from './failure.ts';
import { Encoded, toJsonValue } from './json-value.ts';
import { hasColor, printFields, printJson, shown } from './output.ts';

const MEANINGS: Record<Inspection['state'], string> = {
  absent: 'nothing is cached',
  fresh: 'served to readers',
  grace: 'expired, and served while it is refreshed',
  stale: 'invalidated, and served only to readers with staleMs',
  invalid: 'a tag was invalidated, or the store restarted; a miss',
  damaged: 'the record cannot be read; a miss, which repairs it',
};

export const inspect: Subcommand = {
  summary: 'Show what is cached for a key',
  help: `Usage: leasekit inspect KEY --prefix PREFIX [OPTIONS]

Shows a key's state, value, time left, tags and leases. It never loads or
changes anything, and exits with 0 whatever it finds.

Options:
  --prefix PREFIX     The prefix of your application's cache. Required
${STORE_HELP}
  --json              Print one JSON object, with the whole value. A Date,
                      BigInt, Map or class of your own in the value appears
                      as { "$type": ..., "value": ... }

States:
${Object.entries(MEANINGS)
  .map(([state, meaning]) => `  ${state.padEnd(9)}${meaning}`)
  .join('\n')}

Examples:
  leasekit inspect 42 --prefix users
  leasekit inspect 42 --prefix users --json | jq .value`,
  options: { ...STORE_OPTIONS, json: { type: 'boolean' } },

  prepare(args) {
    const target = targetOf(args);
    const prefix = prefixOf(args);
    const key = onlyName('key', [...args.words, ...args.rest]);
    return () =>
      withStore(target, async ({ store }) => {
        const found = await inspectAnyValue(store, prefix, key, target.timeoutMs);
        if (args.options.has('json')) printJson(asJson(found));
        else printFields(asFields(found));
        return EXIT.ok;
      });
  },
};

/** A value that holds the application's `types` reads as damaged, until there is a stand-in for each. */
async function inspectAnyValue(
  store: Store,
  prefix: string,
  key: string,
  storeTimeoutMs: number,
): Promise<Inspection> {
  const types = new Map<string, ValueType>();
  const { label, clock, maxBatch, maxDataBytes } = store;
  const watched: Store = {
    ...{ label, clock, maxBatch, maxDataBytes },
    swap: (swaps) => store.swap(swaps),
    async read(names) {
      const results = await store.read(names);
      for (const result of results) {
        if (result instanceof Error) continue;
        for (const name of typeNamesIn(result.data ?? '')) types.set(name, standInFor(name));
      }
      return results;
    },
  };
  const look = (): Promise<Inspection> =>
    new LeaseCache({
      store: watched,
      prefix,
      ttlMs: 1,
      storeTimeoutMs,
      types: Object.fromEntries(types),
    }).inspect(key);
  const found = await look();
  return found.state === 'damaged' && types.size > 0 ? look() : found;
}

/** Text that merely looks like a type's label adds a stand-in that nothing uses. */
function typeNamesIn(record: string): string[] {
  return Array.from(record.matchAll(/\["type:([^"]*)",\d+\]/g), ([, name]) => unescapeName(name as string));
}

function standInFor(name: string): ValueType {
  return { is: () => false, encode: () => undefined, decode: (encoded) => new Encoded(name, encoded) };
}

function hasValue({ state }: Inspection): boolean {
  return state === 'fresh' || state === 'grace' || state === 'stale';
}

function asJson(found: Inspection): object {
  const { value, version } = found;
  return {
    ...found,
    value: hasValue(found) ? toJsonValue(value) : undefined,
    version: version === undefined ? undefined : toJsonValue(version),
  };
}

function asFields(found: Inspection): Record<string, string | undefined> {
  const { state, value, filledAt, ttlMs, tags, shape, version, lease, writeLeases } = found;
  const timeLeft = (each: { ttlMs: number }): string => `${formatDuration(each.ttlMs)} left`;
  return {
    state: `${state} (${MEANINGS[state]})`,
    'filled at': filledAt?.toISOString(),
    'time left': hasValue(found) ? formatDuration(ttlMs) : undefined,
    tags: tags.map(shown).join(', ') || undefined,
    shape: shape && shown(shape),
    version: version?.toString(),
    'load lease': lease && timeLeft(lease),
    'write leases': writeLeases.map(timeLeft).join(', ') || undefined,
    value: hasValue(found) ? format(value, { depth: 8, breakLength: 66, colors: hasColor() }) : undefined,
  };
}
