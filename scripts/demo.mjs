// `npm run demo`: from a fresh clone to `leasekit demo`, which gets the arguments.
import { installPackages } from './missing.mjs';
import { run } from './run.mjs';

installPackages();
run('npm', ['run', '--silent', 'build']);
run(process.execPath, ['dist/cli/main.js', 'demo', ...process.argv.slice(2)]);
