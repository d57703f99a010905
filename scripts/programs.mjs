// Where the programs that tests start are found. Needs no npm package, so it runs on a fresh clone.
import { accessSync, constants, existsSync, readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));
export const valkeyDir = join(root, '.cache', 'valkey');

/** Each program's executable and the Debian package that holds it. */
export const programs = {
  redis: { executable: 'redis-server', debian: 'redis-server' },
  valkey: { executable: 'valkey-server', debian: 'valkey-server' },
  memcached: { executable: 'memcached', debian: 'memcached' },
  postgres: { executable: 'initdb', debian: 'postgresql' },
  pgbouncer: { executable: 'pgbouncer', debian: 'pgbouncer' },
  twemproxy: { executable: 'nutcracker', debian: 'nutcracker' },
  chromium: { executable: 'chromium', debian: 'chromium' },
  git: { executable: 'git', debian: 'git' },
  openssl: { executable: 'openssl', debian: 'openssl' },
  script: { executable: 'script', debian: 'bsdutils' },
  setsid: { executable: 'setsid', debian: 'util-linux' },
  timeout: { executable: 'timeout', debian: 'coreutils' },
};

/** Debian keeps PostgreSQL's server programs off the PATH. Newest first. */
function postgresDirs() {
  const base = '/usr/lib/postgresql';
  const versions = existsSync(base) ? readdirSync(base) : [];
  return versions.sort((a, b) => b - a).map((version) => join(base, version, 'bin'));
}

function isExecutable(path) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** The full path of an executable, or undefined. */
export function findExecutable(executable) {
  const path = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return [...path, '/usr/sbin', ...postgresDirs(), join(valkeyDir, 'usr', 'bin')]
    .map((dir) => join(dir, executable))
    .find(isExecutable);
}

/** The full path of one of `programs`. Throws, naming the fix, if it is missing. */
export function programPath(name) {
  const { executable } = programs[name];
  const path = findExecutable(executable);
  if (!path) throw new Error(`${executable} is not installed. Run: node scripts/install.mjs ${name}`);
  return path;
}
