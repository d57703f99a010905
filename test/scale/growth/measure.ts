// Runs one scenario at one size, in a process of its own, and prints a `Measurement`.
import { memoryStore, type Store } from '../../../src/index.ts';
import { openStore, type StoreDescription } from '../../support/open-store.ts';
import { cpuMs, heapAfterGc } from '../usage.ts';
import { scenarios } from './scenarios.ts';
import { World } from './world.ts';

export interface Job {
  scenario: string;
  size: number;
  store: StoreDescription;
}

export interface Measurement {
  cpuMs: number;
  /** The most that the process ever occupied, above what it did before the scene was set. */
  peakMiB: number;
  /** Heap that the work left in use, with every instance still open. */
  keptMiB: number;
  fault?: string;
}

const job: Job = JSON.parse(process.argv[2]);

async function twoConnections(): Promise<[Store, Store]> {
  if (job.store.kind !== 'in-process') {
    return [(await openStore(job.store)).store, (await openStore(job.store)).store];
  }
  // The default limits would evict, as they should.
  const store = memoryStore(job.size > 100_000 ? { maxEntries: 2 ** 21, maxBytes: 2 ** 30 } : {});
  return [store, store];
}

const world = new World(await twoConnections(), 'scale');
const rssAtStart = process.memoryUsage.rss();
const result: Measurement = { cpuMs: 0, peakMiB: 0, keptMiB: 0 };
const noteFault = (error: Error) => {
  result.fault ??= error.message.split('\n')[0];
};
const work = await scenarios.find(({ name }) => name === job.scenario)?.prepare(world, job.size);
const [heapBefore, cpuBefore] = [heapAfterGc(), cpuMs()];
await work?.().catch(noteFault);
result.cpuMs = cpuMs() - cpuBefore;
result.peakMiB = (process.resourceUsage().maxRSS * 1024 - rssAtStart) / 2 ** 20;
result.keptMiB = (heapAfterGc() - heapBefore) / 2 ** 20;
await world.close();
await Promise.resolve()
  .then(() => world.assertNothingAbsorbed())
  .catch(noteFault);
process.stdout.write(JSON.stringify(result), () => process.exit());
