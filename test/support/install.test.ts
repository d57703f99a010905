import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findExecutable, root } from '../../scripts/programs.mjs';

const tools = ['git', 'openssl', 'script', 'setsid', 'timeout'];

/** Runs the set-up script with nothing on the PATH but, if asked, an apt-get that prints its arguments. */
function install(names: string[], { withApt = false, nodeArgs = [] } = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'leasekit-path-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  if (withApt) {
    writeFileSync(join(dir, 'apt-get'), '#!/bin/sh\necho "$@"\n', { mode: 0o755 });
    writeFileSync(join(dir, 'sudo'), '#!/bin/sh\nexec "$@"\n', { mode: 0o755 });
    symlinkSync(findExecutable('env'), join(dir, 'env'));
  }
  const args = [...nodeArgs, join(root, 'scripts/install.mjs'), ...names];
  return spawnSync(process.execPath, args, { env: { PATH: dir }, encoding: 'utf8' });
}

test("missing tools are announced, and installed after apt's lists have been fetched", () => {
  const { status, stdout, stderr } = install(tools, { withApt: true });
  expect(status).toBe(0);
  expect(stderr).toContain('Installing with apt');
  expect(stdout).toMatch(/ update\n.* install .* git openssl bsdutils util-linux coreutils\n$/);
});

test('without apt they are named', () => {
  expect(install(tools)).toMatchObject({ status: 1, stderr: expect.stringContaining('bsdutils (script)') });
});

test('an old Node is refused before anything is installed', () => {
  const pretend = 'data:text/javascript,Object.defineProperty(process.versions, "node", { value: "20.9.0" })';
  expect(install(['.'], { nodeArgs: ['--import', pretend] })).toMatchObject({
    status: 1,
    stderr: 'leasekit needs Node 20.19 or later; this is 20.9.0.\n',
  });
});
