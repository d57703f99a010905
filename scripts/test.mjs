// `npm test`: everything from a fresh clone to the last test. Arguments go to Vitest.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { installPackages, installPrograms } from './missing.mjs';
import { root } from './programs.mjs';
import { run, runTool, say } from './run.mjs';

const examples = existsSync(join(root, 'examples')) ? readdirSync(join(root, 'examples')) : [];
for (const folder of ['.', 'bench', ...examples.map((name) => join('examples', name))]) {
  if (existsSync(join(root, folder, 'package.json'))) installPackages(folder);
}
installPrograms();

say('Type-checking and building');
run('npm', ['run', '--silent', 'build']);
say('Linting');
run('npm', ['run', '--silent', 'lint']);
say("Checking the docs' examples and links");
run('npm', ['run', '--silent', 'check:docs']);
say('Testing');
runTool('vitest', ['run', ...process.argv.slice(2)]);
