/** The system's monotonic clock, which the processes of one machine share. */
export function monotonicMs(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

/** A terminal or a service manager sends these to a whole job, so the command's whole group gets them. */
export const JOB_SIGNALS: readonly NodeJS.Signals[] = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGWINCH'];
/** These mean something to the command alone, and would kill its children. */
export const COMMAND_SIGNALS: readonly NodeJS.Signals[] = ['SIGUSR1', 'SIGUSR2'];

/** From leasekit to its guard. `deadline` is on `monotonicMs`: nothing may run past it. */
export type Order =
  | {
      readonly kind: 'start';
      readonly command: readonly string[];
      readonly environment: Readonly<Record<string, string | undefined>>;
      readonly deadline: number;
      /** The time between SIGTERM and SIGKILL. */
      readonly graceMs: number;
    }
  | { readonly kind: 'deadline'; readonly deadline: number }
  | { readonly kind: 'signal'; readonly signal: NodeJS.Signals };

/** How the command ended. None of its processes is left. */
export type Ending =
  | { readonly kind: 'exited'; readonly code: number | null; readonly signal: NodeJS.Signals | null }
  | { readonly kind: 'not-started'; readonly errorCode: string | undefined }
  | { readonly kind: 'out-of-time' };

/** From the guard to leasekit. */
export type Report = { readonly kind: 'ready' } | { readonly kind: 'started'; readonly pid: number } | Ending;
