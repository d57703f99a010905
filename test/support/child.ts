import { fork } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { createRequire } from 'node:module';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { endWithUs } from './watchdog.ts';

const tsx = pathToFileURL(createRequire(import.meta.url).resolve('tsx')).href;
const keptOutputChars = 1_000_000;

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

export interface Child {
  pid: number;
  /** The worker hears it on `process.on('message')`. Messages are structured clones. */
  send(message: unknown): void;
  /**
   * Takes the oldest unread message from the worker's `process.send` that passes `matches`.
   * Rejects, with the worker's output, if it exits or 20 s pass first.
   */
  next<Message = unknown>(matches?: (message: Message) => boolean, timeoutMs?: number): Promise<Message>;
  /** The end of what it has written to stdout and stderr. */
  output(): string;
  pause(): void;
  resume(): void;
  /** Sends a signal, SIGKILL by default, and waits for the exit. Safe after it has exited. */
  kill(signal?: NodeJS.Signals): Promise<Exit>;
  exited: Promise<Exit>;
}

export interface ChildOptions {
  args?: string[];
  env?: Record<string, string>;
  /** Node's own flags, such as `--expose-gc`. */
  execArgv?: string[];
  /** Takes every message as it arrives, in place of `next`. */
  onMessage?: (message: never) => void;
}

/**
 * Runs a TypeScript script in one process of its own, which never outlives this one.
 * Vitest's aliases do not apply there: the script imports `src/` by relative path.
 */
export function startChild(script: string | URL, options: ChildOptions = {}): Child {
  const { args = [], env, execArgv = [], onMessage } = options;
  const child = fork(script instanceof URL ? fileURLToPath(script) : script, args, {
    execArgv: ['--import', tsx, ...execArgv],
    env: { ...process.env, ...env },
    serialization: 'advanced',
    stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
  });
  endWithUs(child);

  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream?.setEncoding('utf8').on('data', (text) => {
      output = (output + text).slice(-keptOutputChars);
    });
  }
  const unread: unknown[] = [];
  const events = new EventEmitter().setMaxListeners(0);
  let exit: Exit | undefined;
  child.on('message', (message) => {
    if (onMessage) return onMessage(message as never);
    unread.push(message);
    events.emit('change');
  });
  const exited = new Promise<Exit>((resolve) => {
    child.once('close', (code, signal) => {
      exit = { code, signal };
      events.emit('change');
      resolve(exit);
    });
  });

  async function next<Message>(matches: (message: Message) => boolean = () => true, timeoutMs = 20_000) {
    const signal = AbortSignal.timeout(timeoutMs);
    for (;;) {
      const index = (unread as Message[]).findIndex(matches);
      if (index >= 0) return unread.splice(index, 1)[0] as Message;
      if (exit)
        throw new Error(`The worker exited (${exit.signal ?? exit.code}) without the message:\n${output}`);
      if (signal.aborted) throw new Error(`No message from the worker in ${timeoutMs} ms:\n${output}`);
      await once(events, 'change', { signal }).catch(() => {});
    }
  }
  return {
    pid: child.pid as number,
    // A message to a dead worker is lost; `next` and `exited` report the death.
    send: (message) => void child.send(message as object, () => {}),
    next,
    output: () => output,
    pause: () => void child.kill('SIGSTOP'),
    resume: () => void child.kill('SIGCONT'),
    kill(signal = 'SIGKILL') {
      child.kill(signal);
      return exited;
    },
    exited,
  };
}
