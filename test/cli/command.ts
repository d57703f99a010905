import { execFile, spawn } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { root } from '../../scripts/programs.mjs';
import { until } from '../support/until.ts';
import { endWithUs } from '../support/watchdog.ts';

export interface StartOptions {
  env?: Record<string, string>;
  cwd?: string;
}

/** `name=other` installs the package `other` as `name`. */
function linkPackages(dir: string, names: string[]) {
  for (const [name, source = name] of names.map((each) => each.split('='))) {
    const link = join(dir, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(root, 'node_modules', source), link);
  }
}

/** Starts a program with its output collected. It is killed at the end of the test. */
export function startProgram(program: string, args: string[], { env, cwd }: StartOptions = {}) {
  const child = spawn(program, args, { cwd, env: { PATH: process.env.PATH, ...env } });
  endWithUs(child);
  onTestFinished(() => void child.kill('SIGKILL'));
  child.stdin.on('error', () => {});
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  return {
    child,
    output,
    /** Resolves once every process that shares its output has ended. */
    ended: new Promise<{ code: number | null } & typeof output>((resolve) => {
      child.once('close', (code) => resolve({ code, ...output }));
    }),
    printed: (pattern: RegExp, stream: keyof typeof output = 'stdout') =>
      until(`${pattern} on ${stream}`, () => pattern.exec(output[stream]), 20_000),
  };
}

/**
 * Compiles the command into a folder of its own, as a global install has it: with no store client beside
 * it. By default it runs in a project that has ioredis, pg and memcache.
 */
export function installCommand() {
  const home = mkdtempSync(join(tmpdir(), 'leasekit-command-'));
  const install = join(home, 'leasekit');
  const main = join(install, manifest.bin.leasekit);
  function project(...packages: string[]) {
    const dir = mkdtempSync(join(home, 'project-'));
    linkPackages(dir, packages);
    return dir;
  }
  const cwd = project('ioredis', 'pg', 'memcache');

  beforeAll(async () => {
    const args = ['-p', root, '--noCheck', '--declaration', 'false', '--isolatedDeclarations', 'false'];
    await promisify(execFile)(join(root, 'node_modules/.bin/tsc'), [
      ...args,
      '--outDir',
      join(install, 'dist'),
    ]);
    cpSync(join(root, 'package.json'), join(install, 'package.json'));
    linkPackages(install, Object.keys(manifest.dependencies));
  });
  afterAll(() => rmSync(home, { recursive: true, force: true }));

  const start = (args: string[], options?: StartOptions) =>
    startProgram(process.execPath, [main, ...args], { cwd, ...options });
  const shellLine = (args: string[]) =>
    [process.execPath, main, ...args].map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ');
  return {
    project,
    start,
    leasekit: (args: string[], options?: StartOptions) => start(args, options).ended,
    /** Runs it on a pseudo-terminal. What is written to stdin is typed there. */
    startOnTerminal(args: string[], env?: Record<string, string>) {
      const scriptArgs = ['-qefc', `exec ${shellLine(args)}`, '/dev/null'];
      return startProgram('script', scriptArgs, { cwd, env: { TERM: 'xterm', ...env } });
    },
    /** Runs a script in which LEASEKIT stands for the command. */
    startInShell: (script: string, args: string[]) =>
      startProgram('bash', ['-c', script.replace('LEASEKIT', () => shellLine(args))], { cwd }),
  };
}

/** A process that has ended and has not been reaped counts as gone. */
export function isRunning(pid: number | string): boolean {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, 'latin1'));
  } catch {
    return false;
  }
}
