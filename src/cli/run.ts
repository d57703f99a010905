import { existsSync } from 'node:fs';
import { onAbort } from '../common/abort.ts';
import { type Lease, LeaseLostError, LockBusyError, Locks, type Store, StoreError } from '../index.ts';
import { onlyName, optionValue, type Subcommand } from './arguments.ts';
import { within, withStore } from './connect/open.ts';
import { DEFAULT_LOCK_PREFIX, prefixOf, STORE_HELP, STORE_OPTIONS, targetOf } from './connect/target.ts';
import { formatDuration, parseDuration } from './duration.ts';
import { EXIT, Failure, UsageError } from './failure.ts';
import { leavePipesAlone, shown, warn } from './output.ts';
import { exitCodeOfSignal, interruption, passOnInterrupt } from './signals.ts';
import { standBy } from './stand-by.ts';
import { COMMAND_SIGNALS, type Ending } from './supervise/messages.ts';
import { supervise } from './supervise/supervise.ts';

const DAY_MS = 86_400_000;
/** A renewal that gets no answer must leave time for another. */
const CALLS_PER_LEASE = 4;

interface Plan {
  readonly name: string;
  readonly command: readonly string[];
  readonly prefix: string;
  readonly leaseMs: number;
  readonly waitMs: number;
  readonly keepMs: number | undefined;
  readonly storeTimeoutMs: number;
  readonly quiet: boolean;
}

/** The command failed by itself, and has said why. */
class CommandFailure extends Failure {}

export const run: Subcommand = {
  summary: 'Run a command under a lock, like flock across machines',
  help: `Usage: leasekit run NAME [OPTIONS] -- COMMAND [ARGUMENT...]

Runs COMMAND, with no shell, while holding the lock NAME. The command gets the
lock's fence in LEASEKIT_FENCE, and leasekit's input, output and signals. If
the lease cannot be renewed, or leasekit is killed or stopped, the command and
its children get SIGTERM, and SIGKILL before the lock could pass on.

Options:
  --wait DURATION     Wait this long for a busy lock. Default: do not wait
  --once DURATION     Skip the command if it has succeeded, anywhere, within
                      this time
  --lease DURATION    How long the lock outlives a holder that dies. It is
                      renewed for as long as the command runs. Default: 10s
  --prefix PREFIX     The prefix of the locks. Default: ${DEFAULT_LOCK_PREFIX}
${STORE_HELP}
  --create-tables     On PostgreSQL, first create leasekit's tables if missing
  -q, --quiet         Say nothing when the lock is busy or --once skips

A duration has a unit: 500ms, 30s, 5m, 1h30m, 1.5h, 2d.

Exit codes:
  The command's own, or 128 plus the number of the signal that ended it, or
  ${EXIT.ok}    --once skipped the command      ${EXIT.busy}   the lock is busy
  ${EXIT.usage}   the command line is wrong       ${EXIT.lost}   the lease was lost
  ${EXIT.unavailable}   the store cannot be used        ${EXIT.cannotStart}  COMMAND cannot be started
  ${EXIT.unexpected}   leasekit itself failed          ${EXIT.notFound}  COMMAND was not found

Examples:
  leasekit run migrate --wait 5m -- npm run migrate
  leasekit run nightly-report --once 20h --quiet -- ./report.sh`,
  options: {
    ...STORE_OPTIONS,
    wait: { type: 'string' },
    once: { type: 'string' },
    lease: { type: 'string' },
    'create-tables': { type: 'boolean' },
    quiet: { type: 'boolean', short: 'q' },
  },

  prepare(args) {
    const target = targetOf(args);
    const duration = (option: string, minMs: number, maxDays: number): number | undefined => {
      const text = optionValue(args, option);
      return text === undefined ? undefined : parseDuration(`--${option}`, text, minMs, maxDays * DAY_MS);
    };
    const times = {
      leaseMs: duration('lease', 1000, 1) ?? 10_000,
      waitMs: duration('wait', 0, 24) ?? 0,
      keepMs: duration('once', 1, 3650),
    };
    if (!args.rest[0]) throw new UsageError('Give the command after --, as in: leasekit run NAME -- COMMAND');
    if (process.platform === 'win32') throw new UsageError('run needs process groups, which Windows lacks.');
    const plan: Plan = {
      ...times,
      name: onlyName('lock name', args.words),
      command: args.rest,
      prefix: prefixOf(args, DEFAULT_LOCK_PREFIX),
      storeTimeoutMs: Math.min(target.timeoutMs, Math.max(1000, Math.ceil(times.leaseMs / CALLS_PER_LEASE))),
      quiet: args.options.has('quiet'),
    };
    return () => {
      leavePipesAlone();
      // They are meant for a command that runs. SIGUSR1 would open Node's debugger.
      for (const signal of COMMAND_SIGNALS) process.on(signal, () => {});
      return withStore({ ...target, callTimeoutMs: plan.storeTimeoutMs }, async ({ store, createTables }) => {
        if (args.options.has('create-tables') && createTables) await within(target.timeoutMs, createTables());
        return runUnderLock(store, plan);
      });
    };
  },
};

async function runUnderLock(store: Store, plan: Plan): Promise<number> {
  const { name, command, prefix, leaseMs, keepMs, storeTimeoutMs } = plan;
  let lastFailure: unknown;
  // A failed renewal matters only if it loses the lease, and a failed release only delays the next holder.
  const onError = (error: unknown): void => {
    if (error instanceof StoreError) lastFailure = error;
  };
  const locks = new Locks({ store, prefix, leaseMs, storeTimeoutMs, onError });
  const signal = interruption();
  passOnInterrupt();
  const skip = (exitCode: number, why: string): number => {
    if (!plan.quiet) warn(`${why}, so the command was not run.`);
    return exitCode;
  };
  let hasStarted = false;
  const work = async (lease: Lease): Promise<void> => {
    hasStarted = true;
    lastFailure = undefined;
    checkEnding(await supervise({ command, leaseMs, interrupted: signal }, lease), plan);
    // Recording a success is tried for a whole lease. Once told to end, one attempt must do.
    const stopTrying = (): void => void setTimeout(() => void locks.close(), storeTimeoutMs);
    if (signal.aborted) stopTrying();
    else onAbort(signal, stopTrying);
  };
  const attempt = async (waitMs: number): Promise<number> => {
    if (keepMs === undefined) await locks.withLock(name, work, { waitMs, signal });
    else if (!(await locks.once(name, work, { waitMs, signal, keepMs })).ran) {
      return skip(EXIT.ok, `${shown(name)} has already succeeded in the last ${formatDuration(keepMs)}`);
    }
    return EXIT.ok;
  };

  try {
    return await standBy(attempt, { waitMs: plan.waitMs, signal, hasStarted: () => hasStarted });
  } catch (error) {
    if (error instanceof CommandFailure) return error.exitCode;
    if (error instanceof LockBusyError) return skip(EXIT.busy, `The lock ${shown(name)} is busy`);
    if (error instanceof StoreError && error.message.includes('createTables'))
      error.message += ' Or add --create-tables.';
    if (error instanceof StoreError && error.code === 'STORE_TIMEOUT')
      error.message += ' That is --timeout, or a quarter of --lease if that is less.';
    const isLost =
      error instanceof LeaseLostError || (error instanceof Failure && error.exitCode === EXIT.lost);
    if (!isLost) throw error;
    throw new Failure(
      EXIT.lost,
      error.message + (lastFailure ? " The store's last failure:" : ''),
      lastFailure,
    );
  } finally {
    await locks.close();
  }
}

/** Throws unless the command succeeded, so that `once` records nothing else. */
function checkEnding(ending: Ending, { name, command: [program = ''] }: Plan): void {
  if (ending.kind === 'out-of-time') {
    throw new Failure(EXIT.lost, `The lease on ${shown(name)} was lost, so the command was ended.`);
  }
  if (ending.kind === 'not-started') {
    if (ending.errorCode !== 'ENOENT')
      throw new Failure(EXIT.cannotStart, `Cannot start ${shown(program)}: ${ending.errorCode}.`);
    if (program.includes('/') && existsSync(program)) {
      const advice = 'Check its #! line, and that its lines do not end in CRLF.';
      throw new Failure(EXIT.notFound, `The interpreter of ${shown(program)} was not found. ${advice}`);
    }
    const hint = /\s/.test(program) ? " There is no shell; for one, use -- sh -c '...'." : '';
    throw new Failure(EXIT.notFound, `The command ${shown(program)} was not found.${hint}`);
  }
  const exitCode = ending.signal ? exitCodeOfSignal(ending.signal) : (ending.code ?? EXIT.unexpected);
  if (exitCode !== EXIT.ok) throw new CommandFailure(exitCode, `The command exited with ${exitCode}.`);
}
