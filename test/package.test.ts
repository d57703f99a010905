import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import manifest from '../package.json' with { type: 'json' };
import { root } from '../scripts/programs.mjs';
import { startRedis } from './support/redis-server.ts';

const commandTimeoutMs = 300_000;
vi.setConfig({ testTimeout: commandTimeoutMs, hookTimeout: commandTimeoutMs });

const entryPoints = Object.keys(manifest.exports)
  .filter((subpath) => subpath !== './package.json')
  .map((subpath) => join('leasekit', subpath));
const peers = Object.entries(manifest.peerDependencies);
const tool = (name) => join(root, 'node_modules/.bin', name);

// Without what npm, Vitest or a Git hook set, which would point commands back at the checkout.
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(NODE_PATH|GIT_(DIR|INDEX_FILE|WORK_TREE)|npm_config_local_prefix)$/.test(name),
  ),
);

async function run(cwd, command, ...args) {
  try {
    return (await promisify(execFile)(command, args, { cwd, env, timeout: commandTimeoutMs })).stdout.trim();
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`);
  }
}

const runModule = (cwd, code) => run(cwd, process.execPath, '--input-type=module', '--eval', code);

let work: string;
let repository: string;
let tarball: string;

/** A new application outside the checkout, with these packages installed. */
async function application(name, ...packages) {
  const dir = join(work, name);
  mkdirSync(dir);
  writeFileSync(join(dir, 'package.json'), '{ "private": true }');
  await run(dir, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...packages);
  return dir;
}

/** Type-checks `code` as ESM and as CommonJS, with our declarations. Gives what the compiler prints. */
function compile(app, code, options = {}) {
  const files = ['main.mts', 'main.cts'];
  for (const file of files) writeFileSync(join(app, file), code);
  const compilerOptions = {
    strict: true,
    exactOptionalPropertyTypes: true,
    skipLibCheck: false,
    noEmit: true,
    module: 'nodenext',
    lib: ['es2023'],
    types: ['node'],
    typeRoots: [join(root, 'node_modules/@types')],
    ...options,
  };
  writeFileSync(join(app, 'tsconfig.json'), JSON.stringify({ compilerOptions, files }));
  return run(app, tool('tsc'), '-p', '.');
}

// Packing rebuilds dist/, which other tests are using, so it happens in a copy of the working tree.
beforeAll(async () => {
  work = mkdtempSync(join(tmpdir(), 'leasekit-package-'));
  repository = join(work, 'repository');
  const files = await run(root, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const file of files.split('\0')) {
    if (file && existsSync(join(root, file))) cpSync(join(root, file), join(repository, file));
  }
  const settings = ['user.name=test', 'user.email=test@example.invalid', 'commit.gpgsign=false'];
  await run(repository, 'git', 'init');
  await run(repository, 'git', 'add', '.');
  await run(repository, 'git', ...settings.flatMap((setting) => ['-c', setting]), 'commit', '-qm', 'Copy');

  symlinkSync(join(root, 'node_modules'), join(repository, 'node_modules'));
  await run(repository, 'npm', 'pack', '--pack-destination', work);
  tarball = join(work, `leasekit-${manifest.version}.tgz`);
});
afterAll(() => rmSync(work, { recursive: true, force: true }));

test('publint passes', async () => {
  expect(await run(work, tool('publint'), 'run', tarball, '--strict')).not.toMatch(/Errors|Warnings/);
});

test('attw passes for an ESM-only package', async () => {
  expect(await run(work, tool('attw'), tarball, '--profile', 'esm-only')).toContain('leasekit');
});

describe.each([
  ['tarball', () => tarball],
  ['git-url', () => `git+${pathToFileURL(repository)}`],
])('installed from a %s, with no store client', (source, specifier) => {
  let app: string;
  beforeAll(async () => {
    app = await application(source, specifier());
  });

  test('it brings its licence and changelog, and no peer', () => {
    const installed = (path) => existsSync(join(app, 'node_modules', path));
    expect(['leasekit/LICENSE', 'leasekit/CHANGELOG.md'].filter((path) => !installed(path))).toEqual([]);
    expect(peers.map(([name]) => name).filter(installed)).toEqual([]);
  });

  test.each([
    ['module', "import { LeaseCache } from 'leasekit';"],
    ['commonjs', "const { LeaseCache } = require('leasekit');"],
  ])('a %s program gets a working cache, and exits', async (type, load) => {
    const code = `${load} new LeaseCache({ ttlMs: 1000 }).get('k', () => 1).then((n) => console.log(n + '!'));`;
    expect(await run(app, process.execPath, `--input-type=${type}`, '--eval', code)).toBe('1!');
  });

  test('a strict TypeScript program compiles', async () => {
    const code = `
      import { LeaseCache } from 'leasekit';
      const cache = new LeaseCache({ ttlMs: 1000 });
      export const value: Promise<number> = cache.get('k', () => 1);
      // @ts-expect-error The loader decides the type.
      export const wrong: Promise<string> = cache.get('k', () => 1);`;
    expect(await compile(app, code)).toBe('');
  });

  test.each([
    ["Node's types", {}],
    ['the disposable lib', { lib: ['es2023', 'dom', 'esnext.disposable'], types: [] }],
  ])('a lease suits await using under %s', async (_name, options) => {
    const code = `
      import { Locks } from 'leasekit';
      export async function fence(locks: Locks): Promise<number> {
        await using lease = await locks.acquire('a');
        await using tried = await locks.tryAcquire('b');
        return tried?.fence ?? lease.fence;
      }`;
    expect(await compile(app, code, options)).toBe('');
  });

  test('a lease compiles without the types for await using', async () => {
    const code = `
      import { Locks } from 'leasekit';
      // @ts-expect-error This program must lack them.
      Symbol.asyncDispose;
      export const released: Promise<boolean> = new Locks().acquire('a').then((lease) => lease.release());`;
    expect(await compile(app, code, { lib: ['es2023', 'dom'], types: [] })).toBe('');
  });

  test('a minified bundle needs no peer, and its errors keep their names', async () => {
    const code = `
      import * as leasekit from 'leasekit';
      import { followChanges } from 'leasekit/postgres';
      const errors = Object.entries(leasekit).filter(([name]) => name.endsWith('Error'));
      const renamed = errors.filter(([name, Kind]) => new Kind('', '').name !== name);
      const cache = new leasekit.LeaseCache({ ttlMs: 1000 });
      console.log(await cache.get('k', () => 1n), typeof followChanges, errors.length > 0, renamed);`;
    writeFileSync(join(app, 'entry.mjs'), code);
    const flags = ['--bundle', '--minify', '--platform=node', '--format=esm', '--outfile=bundle.mjs'];
    await run(app, tool('esbuild'), 'entry.mjs', ...flags);
    expect(await run(app, process.execPath, 'bundle.mjs')).toBe('1n function true []');
  });

  test('getMany gives values where the global Promise has been replaced, as by zone.js', async () => {
    const code = `
      globalThis.Promise = class extends Promise {};
      const cache = new (await import('leasekit')).LeaseCache({ ttlMs: 60_000 });
      const read = () => cache.getMany(['a'], () => new Map([['a', 1]]), { tags: 't' });
      const failure = await cache.getMany(['b'], () => Promise.reject('no')).catch(String);
      console.log(JSON.stringify([await read(), await read(), failure]));`;
    expect(await runModule(app, code)).toBe('[[1],[1],"no"]');
  });

  test('the command prints its help', async () => {
    expect(await run(app, join(app, 'node_modules/.bin/leasekit'), '--help')).toContain('demo');
  });
});

describe('installed beside the oldest peers that it accepts', () => {
  let app: string;
  beforeAll(async () => {
    const oldest = peers.map(([name, range]) => `${name}@${range.match(/\d+\.\d+\.\d+/)[0]}`);
    app = await application('oldest-peers', '--ignore-scripts', tarball, ...oldest);
  });

  test.each(entryPoints)('%s loads by import and by require', async (name) => {
    const names = `Object.keys(require('${name}')).filter((key) => key !== '__esModule')`;
    const required = await run(app, process.execPath, '--print', `${names}.join()`);
    expect(required).not.toBe('');
    expect(await runModule(app, `console.log(Object.keys(await import('${name}')).join())`)).toBe(required);
  });

  // These two ranges reach back a major version from the one that the other tests use.
  test.each([
    ['ioredis', "new (await import('ioredis')).default(url)", 'disconnect'],
    ['redis', "await (await import('redis')).createClient({ url }).connect()", 'destroy'],
  ])('the cache works through %s', async (_name, connect, close) => {
    const server = await startRedis();
    onTestFinished(() => server.stop());
    const code = `
      import { LeaseCache } from 'leasekit';
      const url = '${server.url}';
      const connection = ${connect};
      const cache = new LeaseCache({ connection, prefix: 'p', ttlMs: 60_000, storeTimeoutMs: 10_000 });
      const read = async () => (await cache.read('k', () => 1)).source;
      const sources = [await read(), await read()];
      await cache.invalidate('k');
      console.log([...sources, await read()].join());
      await cache.close();
      connection.${close}();`;
    expect(await runModule(app, code)).toBe('filled,hit,filled');
  });
});
