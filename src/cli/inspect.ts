import { inspect as format } from 'node:util';
import { type Inspection, LeaseCache } from '../index.ts';
import { onlyName, type Subcommand } from './arguments.ts';
import { within, withStore } from './connect/open.ts';
import type { RedisClient } from './connect/redis-clients.ts';
import { prefixOf, STORE_HELP, STORE_OPTIONS, type Target, targetOf } from './connect/target.ts';
import { formatDuration } from './duration.ts';
import { EXIT, Failure } from './failure.ts';
import { toJsonValue } from './json-value.ts';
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
      withStore(target, async ({ store, redis }) => {
        const cache = new LeaseCache({ store, prefix, ttlMs: 1, storeTimeoutMs: target.timeoutMs });
        const found = await cache.inspect(key);
        if (found.state === 'invalid' && redis && target.address.restartProtection)
          await checkInfo(redis, target);
        if (args.options.has('json')) printJson(asJson(found));
        else printFields(asFields(found));
        return EXIT.ok;
      });
  },
};

/** To a user who may not ask whether the server has restarted, every record looks invalid. */
async function checkInfo(redis: RedisClient, { timeoutMs }: Target): Promise<void> {
  await within(timeoutMs, redis.command('info', 'replication')).catch((cause) => {
    if (cause instanceof Failure) throw cause;
    const advice = 'Allow it (ACL rule +info), or add ?restartProtection=false to see the value anyway.';
    throw new Failure(
      EXIT.unavailable,
      `Without INFO, a value may date from before a restart. ${advice}`,
      cause,
    );
  });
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
