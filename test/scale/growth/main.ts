import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { parseArgs, promisify } from 'node:util';
import type { StoreDescription } from '../../support/open-store.ts';
import { startRedis } from '../../support/redis-server.ts';
import type { Job, Measurement } from './measure.ts';
import { scenarios } from './scenarios.ts';

/** Ten times the work may cost this many times as much: larger heaps are slower to collect. */
const MAX_GROWTH = 15;
/** Smaller figures are mostly noise, so growth is judged from at least these. */
const FLOORS = { cpuMs: 50, peakMiB: 16, keptMiB: 1 };
const JOB_TIMEOUT_MS = 600_000;

const { values } = parseArgs({ options: { only: { type: 'string', default: '' } } });
const redis = await startRedis();
const stores: Record<string, StoreDescription> = {
  Redis: { kind: 'redis', client: 'ioredis', target: { host: redis.host, port: redis.port } },
  'in-process': { kind: 'in-process' },
};

async function measure(job: Job): Promise<Measurement> {
  await redis.command('FLUSHALL');
  const script = fileURLToPath(new URL('measure.ts', import.meta.url));
  const args = ['--expose-gc', '--import', 'tsx', script, JSON.stringify(job)];
  const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: JOB_TIMEOUT_MS });
  return JSON.parse(stdout);
}

function faultsOf(usual: Measurement, large: Measurement): string[] {
  const outgrown = (Object.keys(FLOORS) as (keyof typeof FLOORS)[])
    .filter((figure) => large[figure] > MAX_GROWTH * Math.max(usual[figure], FLOORS[figure]))
    .map((figure) => `${figure} outgrew the work`);
  return [usual.fault && `usual size: ${usual.fault}`, large.fault, ...outgrown].flatMap(
    (text) => text ?? [],
  );
}

const rows = scenarios
  .flatMap((scenario) => Object.keys(stores).map((label) => ({ ...scenario, label })))
  .filter(({ name, label }) => new RegExp(values.only).test(`${name} on ${label}`));
if (rows.length === 0) {
  console.error(`--only matches none of: ${scenarios.map(({ name }) => name).join('; ')}`);
  process.exitCode = 2;
}

console.log('| Work | Store | Large size | CPU ms | Growth | Peak MiB | Kept MiB | Faults |');
console.log('|---|---|--:|--:|--:|--:|--:|---|');
for (const { name, usual: size, label } of rows) {
  const usual = await measure({ scenario: name, size, store: stores[label] });
  const large = await measure({ scenario: name, size: size * 10, store: stores[label] });
  const pair = (figure: keyof typeof FLOORS) => `${Math.round(usual[figure])} → ${Math.round(large[figure])}`;
  const faults = faultsOf(usual, large);
  const growth = `${(large.cpuMs / usual.cpuMs).toFixed(1)}×`;
  const figures = [(size * 10).toLocaleString('en'), pair('cpuMs'), growth, pair('peakMiB'), pair('keptMiB')];
  console.log(`| ${[name, label, ...figures, faults.join('; ') || 'none'].join(' | ')} |`);
  if (faults.length > 0) process.exitCode = 1;
}
await redis.stop();
