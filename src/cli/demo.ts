import { memoryStore } from '../index.ts';
import { optionValue, type Subcommand } from './arguments.ts';
import { type OpenStore, within, withStore } from './connect/open.ts';
import { targetOf } from './connect/target.ts';
import { herd } from './demo/herd.ts';
import { memoryTier } from './demo/memory-tier.ts';
import { priceRace } from './demo/price-race.ts';
import { Stage } from './demo/stage.ts';
import { paint, printHeading } from './demo/style.ts';
import { EXIT, UsageError } from './failure.ts';
import { print } from './output.ts';
import { interruption } from './signals.ts';

const STORE_TIMEOUT_MS = 5000;

export const demo: Subcommand = {
  summary: 'See what leases prevent, with no server needed',
  help: `Usage: leasekit demo [--url URL]

Runs three things that go wrong with caches, each without and with leases: a
slow read that races a change, a herd of readers on one missing key, and a
memory tier that hears of a change too late. The database is simulated; the
caches, counts and times are real. It takes a few seconds.

Options:
  --url URL           Run it on this store, such as redis://127.0.0.1:6379,
                      under a random prefix that it cleans up afterwards.
                      Default: in this process. LEASEKIT_URL is not read
  --timeout DURATION  How long the store may take to answer. Default: 3s`,
  options: { url: { type: 'string' }, timeout: { type: 'string' } },

  prepare(args) {
    if (args.words.length + args.rest.length > 0)
      throw new UsageError('demo takes no arguments but its options.');
    if (optionValue(args, 'url') === undefined) {
      return () => perform({ store: memoryStore() }, 'in this process, with no server', STORE_TIMEOUT_MS);
    }
    const target = targetOf(args);
    return () => withStore(target, (open) => perform(open, `on ${target.address.label}`, target.timeoutMs));
  },
};

async function perform(
  { store, redis }: Omit<OpenStore, 'close'>,
  where: string,
  timeoutMs: number,
): Promise<number> {
  const interrupted = interruption();
  const stage = new Stage(store, timeoutMs);
  print(`${paint('bold', 'leasekit demo')}, running ${where}.`);
  print(paint('dim', 'The database is simulated. The caches, counts and times are real.'));
  try {
    for (const scene of [priceRace, herd, memoryTier]) {
      await scene(stage);
      if (stage.failure) throw stage.failure;
      interrupted.throwIfAborted();
    }
  } finally {
    await stage.cleanUp();
    // The store contract cannot delete a member list.
    if (redis)
      await within(timeoutMs, Promise.all([...stage.groups].map((group) => redis.command('del', group))));
  }
  printHeading(
    'In your code',
    "const cache = new LeaseCache({ connection, prefix: 'shop', ttlMs: 60_000 });",
    'const price = await cache.get(id, () => db.priceOf(id));',
    `await cache.invalidate(id); ${paint('dim', '// after each change')}`,
  );
  return EXIT.ok;
}
