import { setTimeout as sleep } from 'node:timers/promises';
import { print } from '../output.ts';
import type { DemoCache } from './ordinary.ts';
import type { Stage } from './stage.ts';
import { bar, count, judged, milliseconds, paint, printHeading } from './style.ts';

const DISTANCE_MS = 2;
const KEYS = 10;
const ROUNDS_PER_KEY = 20;
const ROUNDS = KEYS * ROUNDS_PER_KEY;
const MAX_WARMING_READS = 1000;
const TIMED_HITS = 100_000;

/** Reads until the current price comes from memory, since only a warm tier can be stale. */
async function warm(reader: DemoCache, key: string, price: number): Promise<void> {
  for (let attempt = 0; attempt < MAX_WARMING_READS; attempt++) {
    const { value, source } = await reader.read(key, async () => price);
    if (value === price && source === 'memory') return;
    if (source === 'memory') await sleep(DISTANCE_MS);
  }
  throw new Error('The memory tier stayed cold. The store may not be delivering published messages.');
}

/** The mean time of a hit, in µs. */
async function timeHits(reader: DemoCache): Promise<number> {
  const load = async (): Promise<number> => 1;
  await warm(reader, 'hot', 1);
  const startedAt = performance.now();
  for (let hit = 0; hit < TIMED_HITS; hit++) await reader.read('hot', load);
  return ((performance.now() - startedAt) * 1000) / TIMED_HITS;
}

async function show(title: string, reader: DemoCache, writer: DemoCache): Promise<void> {
  const waitsMs: number[] = [];
  let stale = 0;
  async function changeAndRead(key: string): Promise<void> {
    for (let price = 1; price <= ROUNDS_PER_KEY; price++) {
      await warm(reader, key, price - 1);
      const startedAt = performance.now();
      await writer.invalidate(key);
      waitsMs.push(performance.now() - startedAt);
      if ((await reader.read(key, async () => price)).value !== price) stale++;
    }
  }
  await Promise.all(Array.from({ length: KEYS }, (_, index) => changeAndRead(`price:${index}`)));

  const wait = milliseconds(waitsMs.sort((a, b) => a - b)[ROUNDS / 2] as number);
  const hit = `${(await timeHits(reader)).toFixed(1)} µs`;
  const old = judged(stale === 0, `${count(stale).padStart(6)} of ${ROUNDS} ${bar(stale / ROUNDS, 12)}`);
  print(`   ${paint('bold', title.padEnd(24))}${old}${wait.padStart(12)}${hit.padStart(12)}`);
}

export async function memoryTier(stage: Stage): Promise<void> {
  const title = '3. The memory tier';
  if (!stage.hasBus) return printHeading(title, 'This store cannot carry it. Redis and Valkey can.');
  printHeading(
    title,
    'One instance invalidates a key. Right after, another reads it, with a copy',
    `in its own memory. The demo puts that reader ${DISTANCE_MS} ms from the store.`,
  );
  print(paint('dim', `\n${' '.repeat(30)}${'old values read'.padEnd(23)}  invalidate  memory hit`));
  await show('Ordinary, with pub/sub', await stage.pubSubTier(DISTANCE_MS), await stage.pubSubTier(0));
  await show('With leasekit', stage.leaseCache(true, DISTANCE_MS), stage.leaseCache(true));
  print(paint('dim', "   leasekit's invalidate returns only once every copy in memory is gone."));
}
