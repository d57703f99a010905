import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { aptInstall, unpackValkey } from './apt.mjs';
import { findExecutable, programs, root } from './programs.mjs';
import { fail, run, say } from './run.mjs';

const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));

/** Whether every package in the lock file is installed, at its locked version. */
function matchesLock(dir) {
  return Object.entries(readJson(dir, 'package-lock.json').packages).every(([path, locked]) => {
    if (!path.startsWith('node_modules/')) return true;
    if (!existsSync(join(dir, path, 'package.json'))) return locked.optional;
    return locked.link || readJson(dir, path, 'package.json').version === locked.version;
  });
}

/** npm only warns of an old Node, and Debian's own is too old. */
function checkNode() {
  const oldest = readJson(root, 'package.json').engines.node.replace('>=', '');
  if (process.versions.node.localeCompare(oldest, 'en', { numeric: true }) >= 0) return;
  fail(`leasekit needs Node ${oldest} or later; this is ${process.versions.node}.`);
}

/** Installs the npm packages of a folder of this repository, unless they are there already. */
export function installPackages(folder = '.') {
  checkNode();
  const cwd = resolve(root, folder);
  if (!existsSync(join(cwd, 'package-lock.json'))) fail(`${folder} has no package-lock.json.`);
  if (matchesLock(cwd)) return;
  say(`Installing npm packages${folder === '.' ? '' : ` in ${folder}`} (npm ci)`);
  // npm reports on stdout, which belongs to the command that the user asked for.
  run('npm', ['ci', '--ignore-scripts', '--no-audit', '--no-fund'], { cwd, stdio: [0, 2, 2] });
}

/** Installs those of the named `programs` that are missing. Without apt it names them and exits. */
export function installPrograms(names = Object.keys(programs)) {
  const missing = names.filter((name) => !findExecutable(programs[name].executable));
  if (missing.length === 0) return;
  if (!findExecutable('apt-get')) {
    const list = missing.map((name) => `  ${programs[name].debian} (${programs[name].executable})`);
    fail(`Install these programs and put them on the PATH, then try again:\n${list.join('\n')}`);
  }
  const packages = missing.filter((name) => name !== 'valkey').map((name) => programs[name].debian);
  if (packages.length > 0) aptInstall(packages);
  if (missing.includes('valkey')) unpackValkey();
}
