#!/usr/bin/env node
import { messageOf } from '../errors.ts';
import { prepare } from './command-line.ts';
import { EXIT, Failure } from './failure.ts';
import { printed, warn, warned } from './output.ts';

/** Prints the message alone: Node's own report of an error shows its fields, which may hold a password. */
function explain(error: unknown): number {
  warn(messageOf(error));
  return error instanceof Failure ? error.exitCode : EXIT.unexpected;
}

/** A client may still be trying to reach a silent store, so the process ends once its output is out. */
async function exit(code: number): Promise<void> {
  const codeOfOutput = await printed().then(() => EXIT.ok, explain);
  await warned();
  process.exit(code || codeOfOutput);
}

process.on('uncaughtException', (error) => void exit(explain(error)));

try {
  await exit(await prepare(process.argv.slice(2), process.env)());
} catch (error) {
  await exit(explain(error));
}
