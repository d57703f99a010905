import { Locks } from '../index.ts';
import { onlyName, type Subcommand } from './arguments.ts';
import { withStore } from './connect/open.ts';
import { DEFAULT_LOCK_PREFIX, prefixOf, STORE_HELP, STORE_OPTIONS, targetOf } from './connect/target.ts';
import { formatDuration } from './duration.ts';
import { EXIT } from './failure.ts';
import { print, printFields, printJson, shown } from './output.ts';

export const holder: Subcommand = {
  summary: 'Show who holds a lock',
  help: `Usage: leasekit holder NAME [OPTIONS]

Shows who holds the lock NAME, with the fence and the time left on the lease.
It changes nothing, and exits with 0 whether or not the lock is held.

Options:
${STORE_HELP}
  --prefix PREFIX     The prefix of the locks. Default: ${DEFAULT_LOCK_PREFIX}
  --json              Print one JSON object

Examples:
  leasekit holder backup
  leasekit holder invoice:7 --prefix jobs --json`,
  options: { ...STORE_OPTIONS, json: { type: 'boolean' } },

  prepare(args) {
    const target = targetOf(args);
    const prefix = prefixOf(args, DEFAULT_LOCK_PREFIX);
    const name = onlyName('lock name', [...args.words, ...args.rest]);
    return () =>
      withStore(target, async ({ store }) => {
        const found = await new Locks({ store, prefix, storeTimeoutMs: target.timeoutMs }).holder(name);
        if (args.options.has('json')) printJson({ held: found !== undefined, ...found });
        else if (!found) print(`Nobody holds ${shown(name)} under the prefix ${shown(prefix)}.`);
        else
          printFields({
            holder: found.owner,
            fence: String(found.fence),
            'time left': formatDuration(found.remainingMs),
          });
        return EXIT.ok;
      });
  },
};
