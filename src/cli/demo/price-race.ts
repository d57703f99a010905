import { setTimeout as sleep } from 'node:timers/promises';
import { print } from '../output.ts';
import type { DemoCache } from './ordinary.ts';
import type { Stage } from './stage.ts';
import { judged, paint, printHeading } from './style.ts';

const OLD_PRICE = 500;
const NEW_PRICE = 450;
const PAUSE_MS = 60;
const REPEATS = 50;

interface Step {
  readonly atMs: number;
  readonly who: string;
  readonly what: string;
  readonly database: number;
  readonly cached: unknown;
}

/** Runs the race once. The change is made while the slow read is under way, so the order is certain. */
async function race(
  reader: DemoCache,
  writer: DemoCache,
  key: string,
): Promise<{ steps: Step[]; isStale: boolean }> {
  const steps: Step[] = [];
  const startedAt = performance.now();
  let database = OLD_PRICE;
  async function note(who: string, what: string): Promise<void> {
    const atMs = performance.now() - startedAt;
    steps.push({ atMs, who, what, database, cached: (await writer.inspect(key)).value });
  }

  const slow = await reader.read(key, async () => {
    const price = database;
    await note('reader A', `misses, and reads ${price} from the database`);
    await sleep(PAUSE_MS);
    database = NEW_PRICE;
    await writer.invalidate(key);
    await note('writer', `saves ${database}, and invalidates the key`);
    return sleep(PAUSE_MS, price);
  });
  const outcome =
    slow.source === 'lost'
      ? `its lease is gone, so ${slow.value} is not cached`
      : `finishes, and caches ${slow.value}`;
  await note('reader A', outcome);

  const next = await reader.read(key, async () => database);
  await note('reader B', `gets ${next.value} from the ${next.source === 'hit' ? 'cache' : 'database'}`);
  return { steps, isStale: next.value !== database };
}

async function show(title: string, reader: DemoCache, writer: DemoCache): Promise<void> {
  const { steps } = await race(reader, writer, 'price');
  print(`\n   ${paint('bold', title.padEnd(59))}${paint('dim', 'database  cache')}`);
  for (const { atMs, who, what, database, cached } of steps) {
    const time = paint('dim', `${Math.round(atMs)} ms`.padStart(7));
    const cell = String(cached ?? '-').padStart(7);
    const cache = cached === undefined ? paint('dim', cell) : judged(cached === database, cell);
    print(`   ${time}  ${who.padEnd(10)}${what.padEnd(40)}${String(database).padStart(8)}${cache}`);
  }
  const repeats = await Promise.all(
    Array.from({ length: REPEATS }, (_, index) => race(reader, writer, `price:${index}`)),
  );
  const stale = repeats.filter(({ isStale }) => isStale).length;
  print(
    `   ${judged(stale === 0, `${stale === 0 ? '✓' : '✗'} Old price left in the cache: ${stale} of ${REPEATS} races`)}`,
  );
}

export async function priceRace(stage: Stage): Promise<void> {
  printHeading(
    '1. The price race',
    `A price drops from ${OLD_PRICE} to ${NEW_PRICE} while a slow read is under way.`,
  );
  await show('Without leases', stage.cacheAside(), stage.cacheAside());
  await show('With leasekit', stage.leaseCache(), stage.leaseCache());
}
