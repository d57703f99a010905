import { parseArgs } from 'node:util';
import { fail } from '../../scripts/run.mjs';

const usage = `Usage: npm run bench -- [SUITE...] [options]

  --list           Name the suites, rows and contenders
  --row IDS        Only these rows, separated by commas; * matches anything
  --only IDS       Only these contenders, likewise
  --quick          One short round on smaller data
  --round-ms MS    The length of a round
  --cpu-prof       Profile the timed rounds, into .cache/profiles
  --no-build       Measure dist/ as it is

Results go to docs/performance.md, unless an option changes what is measured.`;

const flag = { type: 'boolean' };
const text = { type: 'string' };
const options = {
  help: flag,
  list: flag,
  row: text,
  only: text,
  quick: flag,
  'round-ms': text,
  'cpu-prof': flag,
  'no-build': flag,
};

function parse() {
  try {
    return parseArgs({ options, allowPositionals: true });
  } catch (error) {
    return fail(`${error.message}\n\n${usage}`);
  }
}

export function readOptions() {
  const { values, positionals } = parse();
  const { help, list, row, only, quick, 'round-ms': length, 'cpu-prof': profiles } = values;
  if (help) {
    console.log(usage);
    process.exit(0);
  }
  const roundMs = Number(length ?? (quick ? 150 : 250));
  if (!(roundMs >= 1 && roundMs <= 60_000)) fail(`--round-ms takes 1 to 60000, not "${length}".`);
  const publishes = !(row || only || quick || length || profiles);
  const build = !(values['no-build'] || list);
  return { names: positionals, list, row, only, quick, roundMs, profiles, publishes, build };
}
