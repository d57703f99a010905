import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { root } from './programs.mjs';

export function say(message) {
  console.error(`==> ${message}`);
}

export function fail(message) {
  console.error(message);
  process.exit(1);
}

/** Runs a command in the foreground. If it fails, this process exits with its status. */
export function run(command, args, options = {}) {
  const { status, signal, error } = spawnSync(command, args, { cwd: root, stdio: 'inherit', ...options });
  if (error) fail(`Could not run ${command}: ${error.message}`);
  if (signal) fail(`${command} was ended by ${signal}`);
  if (status !== 0) process.exit(status);
}

/** Runs one of the project's development tools, as `run` does. */
export function runTool(name, args) {
  run(join(root, 'node_modules', '.bin', name), args);
}
