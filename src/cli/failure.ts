/** The command's own exit codes. They follow sysexits.h and the shell, so few programs share them. */
export const EXIT = {
  ok: 0,
  usage: 64,
  unavailable: 69,
  unexpected: 70,
  busy: 75,
  lost: 76,
  cannotStart: 126,
  notFound: 127,
} as const;

/** Ends the command with a message and an exit code. Inside `withStore`, a `cause` is shown too. */
export class Failure extends Error {
  readonly exitCode: number;

  constructor(exitCode: number, message: string, cause?: unknown) {
    super(message, { cause });
    this.exitCode = exitCode;
  }
}

/** The command line is wrong. The message never quotes free text, which could be part of a password. */
export class UsageError extends Failure {
  constructor(message: string) {
    super(EXIT.usage, message);
  }
}
