import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { memoryStore } from '../../../src/index.ts';
import { connect } from '../../support/redis-clients.ts';
import { startRedis } from '../../support/redis-server.ts';
import { createRandom } from '../../support/seed.ts';
import { cpuMs } from '../usage.ts';
import { judge } from './flatness.ts';
import { allowances, type Sample, sample, watchTimers } from './gauges.ts';
import { Workload } from './workload.ts';

const TICK_MS = 50;
const STEPS_PER_TICK = 15;
const MAX_CORE_SHARE = 0.25;
const MAX_STEPS_RUNNING = 2000;
const SAMPLE_EVERY_MS = 15_000;
/** Twice the longest retention, by when the bounded tables have filled too. */
const SETTLED_AFTER_MS = 150_000;
const MIN_JUDGED_SAMPLES = 6;

const { values } = parseArgs({ options: { minutes: { type: 'string', default: '20' } } });
const durationMs = Number(values.minutes) * 60_000;
if (!(durationMs > 0 && Number.isFinite(durationMs))) {
  console.error(`--minutes must be a positive number; got "${values.minutes}".`);
  process.exit(2);
}

const timers = watchTimers();
const redis = await startRedis();
const clients = [await connect('ioredis', redis), await connect('node-redis', redis)];
const store = memoryStore();
const failures = new Map<string, number>();
const note = (kind: string) => (error: Error) => {
  const text = `${kind}: ${error.message.replace(/\d+/g, 'N')}`;
  if (!failures.has(text)) console.log(text);
  failures.set(text, (failures.get(text) ?? 0) + 1);
};
const random = createRandom();
const workloads = [
  new Workload(
    [{ connection: clients[0].client }, { connection: clients[1].client }],
    random,
    note('absorbed'),
  ),
  new Workload([{ store }, { store }], random, note('absorbed')),
];
await workloads[0].prime();
const gauges = Object.keys(allowances) as (keyof Sample)[];
const columns = ['seconds', 'steps', 'CPU %', ...gauges];
const print = (cells: (string | number)[]) =>
  console.log(cells.map((cell, index) => String(cell).padStart(columns[index].length + 2)).join(''));

const [start, cpuAtStart] = [performance.now(), cpuMs()];
const elapsedMs = () => performance.now() - start;
const coreShare = () => (cpuMs() - cpuAtStart) / elapsedMs();
let steps = 0;
let running = 0;

/** Keeps a fixed rate, so that the number of live records has a level to settle at. */
async function drive() {
  for (let due = 0; elapsedMs() < durationMs; due = Math.max(due + TICK_MS, elapsedMs() - 1000)) {
    await sleep(Math.max(0, due - elapsedMs()));
    if (coreShare() > MAX_CORE_SHARE || running > MAX_STEPS_RUNNING) continue;
    for (let step = 0; step < STEPS_PER_TICK * workloads.length; step++, steps++, running++) {
      workloads[step % workloads.length]
        .step()
        .catch(note('rejected'))
        .finally(() => running--);
    }
  }
}

async function watch() {
  const settled: Sample[] = [];
  print(columns);
  for (let due = SAMPLE_EVERY_MS; due <= durationMs; due += SAMPLE_EVERY_MS) {
    await sleep(Math.max(0, due - elapsedMs()));
    const now = await sample(redis, store, timers);
    print([due / 1000, steps, Math.round(coreShare() * 100), ...gauges.map((gauge) => now[gauge])]);
    if (due >= SETTLED_AFTER_MS) settled.push(now);
  }
  return settled;
}

const [settled] = await Promise.all([watch(), drive()]);
for (let waitedMs = 0; running > 0 && waitedMs < 30_000; waitedMs += 100) await sleep(100);
await Promise.all(workloads.map((workload) => workload.close()));
await sleep(1000);
const last = await sample(redis, store, timers);
await Promise.all(clients.map((client) => client.close()));
await redis.stop();

const faults = [...failures].map(([text, count]) => `${count} × ${text}`);
if (running > 0) faults.push(`${running} steps never ended`);
if (last.connections > clients.length || last.channels > 0) faults.push('A subscriber outlived close()');
if (last['keys without TTL'] > 0) faults.push('Some keys never expire');
console.log(`\n${steps} steps. After close(): ${JSON.stringify(last)}`);
if (settled.length < MIN_JUDGED_SAMPLES) {
  console.log('Too short to judge flatness, which takes 4 minutes.');
} else {
  const verdicts = gauges.map((gauge) => {
    const series = settled.map((each) => each[gauge]);
    return { gauge, ...judge(series, allowances[gauge]) };
  });
  console.table(verdicts);
  for (const { gauge, flat } of verdicts) if (!flat) faults.push(`Not flat: ${gauge}`);
}
console.log(faults.length > 0 ? faults.join('\n') : 'No faults.');
process.exitCode = faults.length > 0 ? 1 : 0;
