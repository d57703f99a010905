// `npm run chaos`: see docs/chaos.md.
import { startChild } from '../support/child.ts';
import { parseOptions, USAGE } from './options.ts';
import { planSetups, type Setup } from './plan.ts';
import { hasPassed, progressLine, type Results, setupLines, summary } from './report.ts';

const PROGRESS_EVERY_MS = 10_000;
/** For starting, the last fault and stopping, each of which has a bound of its own. */
const OVERTIME_SECONDS = 240;

function readCommandLine() {
  try {
    const { options, jobs, help } = parseOptions(process.argv.slice(2));
    if (help) console.log(USAGE);
    if (help) process.exit(0);
    const setups = planSetups(options);
    if (setups.length === 0) throw new Error('These options leave no set-up to run.');
    return { setups, jobs, seed: options.seed };
  } catch (error) {
    console.error(`${error.message}\n\n${USAGE}`);
    process.exit(2);
  }
}

const { setups, jobs, seed } = readCommandLine();
const results: Results = new Map();
const say = (text: string) => console.log(`[${Math.round(performance.now() / 1000)} s] ${text}`);
let finished = 0;

async function runInChild(setup: Setup): Promise<void> {
  let isDone = false;
  results.set(setup, { operations: 0, counts: {}, broken: {}, examples: [], strikes: [] });
  const child = startChild(new URL('setup.worker.ts', import.meta.url), {
    args: [JSON.stringify(setup)],
    onMessage({ outcome, done }) {
      results.set(setup, outcome);
      isDone = done;
    },
  });
  const limit = setTimeout(() => child.kill(), 1000 * Math.min(setup.maxSeconds + OVERTIME_SECONDS, 2e6));
  await child.exited;
  clearTimeout(limit);
  const outcome = results.get(setup);
  if (!isDone) {
    outcome.broken['the run ends'] = 1;
    outcome.examples.push({ promise: 'the run ends', detail: child.output() });
  }
  finished++;
  say(setupLines(setup, outcome));
}

say(`${setups.length} set-ups, ${jobs} at a time, seed ${seed}`);
const progress = () => say(`${finished} of ${setups.length} set-ups done: ${progressLine(results)}`);
const ticker = setInterval(progress, PROGRESS_EVERY_MS);
// The slower ones come first, so that the jobs end together.
const queue = setups.toReversed().values();
await Promise.all(
  Array.from({ length: Math.min(jobs, setups.length) }, async () => {
    for (const setup of queue) await runInChild(setup);
  }),
);
clearInterval(ticker);
console.log(`\n${summary(results)}`);
process.exitCode = [...results].every((result) => hasPassed(...result)) ? 0 : 1;
