import { constants } from 'node:os';
import { Failure } from './failure.ts';

/** What a shell reports for a process that this signal ended. */
export function exitCodeOfSignal(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

/** From now on, a request to end aborts the returned signal, so that there is time to clean up. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM'] as const) {
    process.on(signal, () =>
      controller.abort(new Failure(exitCodeOfSignal(signal), `Stopped by ${signal}.`)),
    );
  }
  return controller.signal;
}

/** A shell stops its script only if the program that Ctrl-C ended dies of the signal, not if it exits with 130. */
export function passOnInterrupt(): void {
  process.once('SIGINT', () =>
    process.once('exit', (code) => {
      if (code === exitCodeOfSignal('SIGINT'))
        process.removeAllListeners('SIGINT').kill(process.pid, 'SIGINT');
    }),
  );
}
