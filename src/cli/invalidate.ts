import { strangerOptions } from '../cache/stranger.ts';
import { LeaseCache } from '../index.ts';
import { checkName, optionValue, type Subcommand } from './arguments.ts';
import { withStore } from './connect/open.ts';
import { prefixOf, STORE_HELP, STORE_OPTIONS, targetOf } from './connect/target.ts';
import { parseDuration } from './duration.ts';
import { EXIT, UsageError } from './failure.ts';
import { print, printJson, shown } from './output.ts';

const MAX_REPLICA_LAG_MS = 86_400_000;

export const invalidate: Subcommand = {
  summary: 'Drop cached values, by key or by tag',
  help: `Usage: leasekit invalidate [KEY...] [--tag TAG]... --prefix PREFIX [OPTIONS]

Drops each key, and every value that has one of the tags. It waits for the
memory tiers: once it exits with 0, no process serves the old values, and no
load that was under way can cache them. After any other exit, run it again.

Options:
  --prefix PREFIX     The prefix of your application's cache. Required
  --tag TAG           A tag to invalidate. May be repeated
${STORE_HELP}
  --json              Print one JSON object
  --replica-lag DURATION
                      For how long an application with replicaLagMs reads
                      these keys from the primary. Default: 1m

Examples:
  leasekit invalidate 42 43 --prefix users
  leasekit invalidate --tag catalog --prefix products`,
  options: {
    ...STORE_OPTIONS,
    tag: { type: 'string', multiple: true },
    json: { type: 'boolean' },
    'replica-lag': { type: 'string' },
  },

  prepare(args) {
    const target = targetOf(args);
    const prefix = prefixOf(args);
    const keys = [...new Set([...args.words, ...args.rest])].map((key) => checkName('key', key));
    const tags = [...new Set(args.options.get('tag'))].map((tag) => checkName('tag', tag));
    if (keys.length + tags.length === 0) throw new UsageError('Give at least one key or --tag.');
    const replicaLagMs = parseDuration(
      '--replica-lag',
      optionValue(args, 'replica-lag') ?? '1m',
      0,
      MAX_REPLICA_LAG_MS,
    );
    return () =>
      withStore(target, async ({ store }) => {
        // The cache is never closed: that would retry a failed invalidation after its failure is decided.
        const cache = new LeaseCache({
          ...strangerOptions(store.bus !== undefined, replicaLagMs),
          store,
          prefix,
          storeTimeoutMs: target.timeoutMs,
          // An absorbed failure only makes the wait longer.
          onError: () => {},
        });
        const attempts = [cache.invalidate(keys), cache.invalidateTags(tags)];
        // One failure must not end the process before the memory tiers have heard of the rest.
        await Promise.allSettled(attempts);
        await Promise.all(attempts);
        if (args.options.has('json')) printJson({ prefix, keys, tags });
        else print(`Invalidated ${counted({ key: keys, tag: tags })} under the prefix ${shown(prefix)}.`);
        return EXIT.ok;
      });
  },
};

function counted(groups: Record<string, readonly string[]>): string {
  return Object.entries(groups)
    .filter(([, { length }]) => length > 0)
    .map(([noun, { length }]) => `${length} ${noun}${length === 1 ? '' : 's'}`)
    .join(' and ');
}
