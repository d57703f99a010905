// `npm run bench`: from a fresh clone to the figures.
import { run } from '../scripts/run.mjs';
import { readOptions } from './runner/options.mjs';

const { build } = readOptions();
run(process.execPath, ['scripts/install.mjs', '.', 'bench', 'redis', 'memcached', 'postgres']);
if (build) run('npm', ['run', '--silent', 'build']);
// tsx loads the tests' server helpers. The benchmark and the package are plain JavaScript and run as they are.
run(process.execPath, ['--import', 'tsx', 'bench/main.mjs', ...process.argv.slice(2)]);
