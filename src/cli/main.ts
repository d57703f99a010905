#!/usr/bin/env node
import { messageOf } from '../errors.ts';
import { prepare } from './command-line.ts';
import { EXIT, Failure } from './failure.ts';
import { warn } from './output.ts';

/** Prints the message alone: Node's own report of an error shows its fields, which may hold a password. */
function explain(error: unknown): number {
  warn(messageOf(error));
  return error instanceof Failure ? error.exitCode : EXIT.unexpected;
}

const streams = [process.stdout, process.stderr];
// A reader that leaves early, as `head` does, must not stop a release or a clean-up.
for (const stream of streams) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (stream === process.stdout && error.code !== 'EPIPE') process.exitCode = explain(error);
  });
}
process.on('uncaughtException', (error) => process.exit(explain(error)));

let exitCode: number;
try {
  exitCode = await prepare(process.argv.slice(2), process.env)();
} catch (error) {
  exitCode = explain(error);
}
// A client may still be trying to reach a silent store, so the process ends once its output is out.
await Promise.all(streams.map((stream) => new Promise((resolve) => stream.write('', resolve))));
process.exit(exitCode || process.exitCode);
