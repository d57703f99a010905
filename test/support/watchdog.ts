import { type ChildProcess, spawn } from 'node:child_process';
import type { Socket } from 'node:net';

/**
 * Runs a shell command if this process ends before the returned function is called. The shell waits
 * on a pipe from us, so it acts even after a SIGKILL, and we need no signal handlers.
 */
function ifWeDie(command: string, ...args: string[]): () => void {
  const shell = spawn('/bin/sh', ['-c', `read -r line || { ${command}; }`, 'watchdog', ...args], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const pipe = shell.stdin as Socket;
  shell.unref();
  pipe.unref().on('error', () => {});
  return () => pipe.end('\n');
}

/** Makes sure that a child does not outlive this process. */
export function endWithUs(child: ChildProcess, signal: NodeJS.Signals = 'SIGKILL'): void {
  if (child.pid === undefined) return;
  const command = 'kill -s CONT "$1"; kill -s "$2" "$1"';
  child.once('exit', ifWeDie(command, String(child.pid), signal.replace('SIG', '')));
}

/** Removes a directory once this process and its servers have ended. Returns a function that cancels this. */
export function removeAfterUs(dir: string): () => void {
  return ifWeDie('sleep 1; rm -rf -- "$1"', dir);
}
