import { type ChildProcess, fork } from 'node:child_process';
import { extname } from 'node:path';
import type { Lease } from '../../index.ts';
import { EXIT, Failure } from '../failure.ts';
import { warn } from '../output.ts';
import {
  COMMAND_SIGNALS,
  type Ending,
  JOB_SIGNALS,
  monotonicMs,
  type Order,
  type Report,
} from './messages.ts';
import { ProcessTree, sendSignal } from './process-tree.ts';

const GUARD = new URL(`./guard${extname(import.meta.url)}`, import.meta.url);
const DEADLINES_PER_LEASE = 20;
const GUARD_ANSWER_MS = 50;
const GRACE_SHARE_OF_LEASE = 0.2;

export interface Job {
  readonly command: readonly string[];
  readonly leaseMs: number;
  /** Keeps the command from starting. Once it runs, it gets the signals and decides for itself. */
  readonly interrupted: AbortSignal;
}

/** Runs a command for as long as `lease` holds. Settles only when none of its processes is left. */
export async function supervise(job: Job, lease: Lease): Promise<Ending> {
  // In a session of its own, the guard is spared whatever kills or stops leasekit's process group.
  const guard = fork(GUARD, { stdio: [0, 1, 2, 'ipc'], detached: true });
  let stopRelaying = (): void => {};
  let pid: number | undefined;
  try {
    return await new Promise<Ending>((resolve, reject) => {
      guard.on('message', (report: Report) => {
        if (report.kind === 'started') pid = report.pid;
        else if (report.kind !== 'ready') resolve(report);
        else if (job.interrupted.aborted) reject(job.interrupted.reason);
        else stopRelaying = startCommand(guard, job, lease);
      });
      // The guard should report first. If it is the one that has been stopped, the killing falls to us.
      lease.signal.addEventListener('abort', () => setTimeout(reject, GUARD_ANSWER_MS, lease.signal.reason));
      guard.once('error', reject).once('disconnect', () => {
        reject(
          new Failure(EXIT.unexpected, 'The process that guards the command died, so the command was ended.'),
        );
      });
    });
  } catch (error) {
    if (pid !== undefined) await new ProcessTree(pid).end(() => 0);
    throw error;
  } finally {
    stopRelaying();
  }
}

/** Has the guard start the command, and relays deadlines and signals until the returned function is called. */
function startCommand(guard: ChildProcess, { command, leaseMs }: Job, lease: Lease): () => void {
  // A guard that has gone is noticed by its disconnection.
  const send = (order: Order): unknown => guard.send(order, () => {});
  // The clock is read first, so that a pause between the two readings can only shorten the time.
  const deadline = (): number => (lease.signal.aborted ? 0 : monotonicMs() + lease.remainingMs);
  const sendDeadline = (): unknown => send({ kind: 'deadline', deadline: deadline() });
  const forward = (signal: NodeJS.Signals): unknown => send({ kind: 'signal', signal });
  const refuseToSuspend = (): void => {
    // The rest of a pipeline has been stopped, and the command would wait for it with the lock held.
    // Only a group that we lead is woken: in any other, a script that was suspended would run on.
    sendSignal(-process.pid, 'SIGCONT');
    warn('Not suspending: the lock would be lost. Ctrl-C ends the command.');
  };

  const environment = { ...process.env, LEASEKIT_FENCE: String(lease.fence) };
  send({
    kind: 'start',
    command,
    environment,
    deadline: deadline(),
    graceMs: leaseMs * GRACE_SHARE_OF_LEASE,
  });
  const timer = setInterval(sendDeadline, leaseMs / DEADLINES_PER_LEASE);
  lease.signal.addEventListener('abort', sendDeadline);
  for (const signal of [...JOB_SIGNALS, ...COMMAND_SIGNALS]) process.on(signal, forward);
  process.on('SIGTSTP', refuseToSuspend);
  return () => {
    clearInterval(timer);
    process.off('SIGTSTP', refuseToSuspend);
  };
}
