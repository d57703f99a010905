import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { findExecutable, valkeyDir } from './programs.mjs';
import { fail, run, say } from './run.mjs';

const isRoot = process.getuid?.() === 0;
const valkeyPackages = ['valkey-server', 'valkey-tools'];
// A machine that has just started may still be updating itself.
const WAIT_FOR_LOCK = 'DPkg::Lock::Timeout=300';
let listsAreFresh = false;

const output = (command, args) => execFileSync(command, args, { encoding: 'utf8' });

function aptGetAsRoot(args) {
  const command = ['DEBIAN_FRONTEND=noninteractive', 'apt-get', '-qq', '-o', WAIT_FOR_LOCK, ...args];
  if (isRoot) run('env', command);
  else run('sudo', ['env', ...command]);
}

/** Installs Debian packages for the whole machine. */
export function aptInstall(packages) {
  const names = packages.join(' ');
  if (!isRoot && !findExecutable('sudo')) fail(`Run this as root, then try again: apt-get install ${names}`);
  say(`Installing with apt${isRoot ? '' : ' (through sudo)'}: ${names}`);
  say('Debian may start a service for each server. The tests use servers of their own, not those.');
  if (!listsAreFresh) aptGetAsRoot(['update']);
  listsAreFresh = true;
  aptGetAsRoot(['install', '--yes', '--no-install-recommends', ...packages]);
}

/** A sources.list for this release and its backports, on the mirror that the machine already uses. */
function sourcesWithBackports() {
  const codename = output('sh', ['-c', '. /etc/os-release && echo "$VERSION_CODENAME"']).trim();
  const format = '$(RELEASE) $(COMPONENT) $(REPO_URI)';
  const source = output('apt-get', ['indextargets', '--no-release-info', '--format', format])
    .split('\n')
    .find((line) => line.startsWith(`${codename} main `));
  if (!source) fail(`apt has no source for ${codename}. Put valkey-server on the PATH, then try again.`);
  const mirror = source.split(' ')[2];
  return `deb ${mirror} ${codename} main\ndeb ${mirror} ${codename}-backports main\n`;
}

/** The libraries that a .deb depends on and this machine lacks. */
function missingLibraries(deb) {
  // biome-ignore lint/suspicious/noTemplateCurlyInString: this is dpkg-query's own format
  const installed = output('dpkg-query', ['--show', '--showformat', '${Package} ${db:Status-Status}\n']);
  const libraries = output('dpkg-deb', ['--field', deb, 'Depends']).match(/(?<=^|, )lib[\w.+-]+/g) ?? [];
  return libraries.filter((name) => !installed.split('\n').includes(`${name} installed`));
}

/** Unpacks Valkey into .cache/. apt runs on lists of its own, so the machine's sources stay as they are. */
export function unpackValkey() {
  say("Unpacking Valkey from Debian's backports into .cache/valkey");
  mkdirSync(dirname(valkeyDir), { recursive: true });
  const work = mkdtempSync(`${valkeyDir}-`);
  process.once('exit', () => rmSync(work, { recursive: true, force: true }));
  for (const dir of ['parts', 'lists/partial', 'cache']) mkdirSync(join(work, dir), { recursive: true });
  writeFileSync(join(work, 'sources.list'), sourcesWithBackports());
  const options = [
    `Dir::Etc::sourcelist=${work}/sources.list`,
    `Dir::Etc::sourceparts=${work}/parts`,
    `Dir::State::lists=${work}/lists`,
    `Dir::Cache=${work}/cache`,
  ].flatMap((option) => ['-o', option]);
  run('apt-get', [...options, '-qq', 'update']);
  run('apt-get', [...options, '-qq', 'download', ...valkeyPackages], { cwd: work });

  const debs = readdirSync(work)
    .filter((file) => file.endsWith('.deb'))
    .map((file) => join(work, file));
  const libraries = new Set(debs.flatMap(missingLibraries));
  if (libraries.size > 0) aptInstall([...libraries]);
  for (const deb of debs) run('dpkg-deb', ['--extract', deb, join(work, 'files')]);
  rmSync(valkeyDir, { recursive: true, force: true });
  renameSync(join(work, 'files'), valkeyDir);
}
