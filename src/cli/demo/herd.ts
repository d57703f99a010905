import { setTimeout as sleep } from 'node:timers/promises';
import { print } from '../output.ts';
import type { DemoCache } from './ordinary.ts';
import type { Stage } from './stage.ts';
import { bar, count, judged, milliseconds, paint, printHeading } from './style.ts';

const INSTANCES = 20;
const READERS_EACH = 50;
const READERS = INSTANCES * READERS_EACH;
const DATABASE_CONNECTIONS = 20;
const QUERY_MS = 20;

async function show(title: string, newInstance: () => DemoCache): Promise<void> {
  const instances = Array.from({ length: INSTANCES }, newInstance);
  const connections: Promise<number>[] = [];
  let queries = 0;
  function query(): Promise<number> {
    const index = queries++ % DATABASE_CONNECTIONS;
    connections[index] = Promise.resolve(connections[index]).then(() => sleep(QUERY_MS, 1));
    return connections[index];
  }

  const startedAt = performance.now();
  await Promise.all(
    instances.flatMap((cache) => Array.from({ length: READERS_EACH }, () => cache.read('front-page', query))),
  );
  const slowest = milliseconds(performance.now() - startedAt);
  const load = judged(queries === 1, `${count(queries).padStart(6)} ${bar(queries / READERS, 24)}`);
  print(`   ${paint('bold', title.padEnd(24))}${load}${slowest.padStart(19)}`);
}

export async function herd(stage: Stage): Promise<void> {
  printHeading(
    '2. The herd',
    `${count(READERS)} readers on ${INSTANCES} instances ask for one missing key at once.`,
    `The database runs ${DATABASE_CONNECTIONS} queries at a time, and each takes ${QUERY_MS} ms.`,
  );
  print(paint('dim', `\n${' '.repeat(28)}${'database queries'.padEnd(30)}${'slowest reader'.padStart(19)}`));
  await show('Without leases', () => stage.cacheAside());
  await show('With leasekit', () => stage.leaseCache());
}
