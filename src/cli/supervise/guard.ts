// A process of its own between leasekit and the command. leasekit may be killed or stopped, and can then
// neither renew the lease nor end the command. So the guard starts the command, and lets it run only up to
// the last deadline that it was given.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  COMMAND_SIGNALS,
  type Ending,
  JOB_SIGNALS,
  monotonicMs,
  type Order,
  type Report,
} from './messages.ts';
import { ProcessTree, sendSignal } from './process-tree.ts';

const CHECK_MS = 20;

function report(message: Report): Promise<unknown> {
  return new Promise((resolve) => process.send?.(message, resolve));
}

async function guard(start: Extract<Order, { kind: 'start' }>): Promise<Ending> {
  const { command, environment, graceMs } = start;
  let { deadline } = start;
  const isOutOfTime = (): boolean => !process.connected || monotonicMs() >= deadline - graceMs;
  if (isOutOfTime()) return { kind: 'out-of-time' };

  const [program = '', ...args] = command;
  const child = spawn(program, args, { env: environment, stdio: 'inherit', detached: true });
  const { pid } = child;
  if (pid === undefined) throw (await once(child, 'error'))[0];
  void report({ kind: 'started', pid });

  process.on('message', (order: Order) => {
    if (order.kind === 'deadline') deadline = order.deadline;
    if (order.kind === 'signal') sendSignal(JOB_SIGNALS.includes(order.signal) ? -pid : pid, order.signal);
  });
  const ending = await new Promise<Ending>((resolve) => {
    child.once('exit', (code, signal) => resolve({ kind: 'exited', code, signal }));
    setInterval(() => isOutOfTime() && resolve({ kind: 'out-of-time' }), CHECK_MS);
  });
  // What the command leaves behind would otherwise work on without the lock.
  const graceEnds = monotonicMs() + graceMs;
  await new ProcessTree(pid).end(() => Math.min(graceEnds, deadline));
  return ending;
}

// A service manager signals every process at once, and the guard must outlive the command.
for (const signal of [...JOB_SIGNALS, ...COMMAND_SIGNALS]) process.on(signal, () => {});

process.once('message', async (start: Extract<Order, { kind: 'start' }>) => {
  const notStarted = (error: NodeJS.ErrnoException): Ending => ({
    kind: 'not-started',
    errorCode: error.code,
  });
  await report(await guard(start).catch(notStarted));
  process.exit();
});
void report({ kind: 'ready' });
