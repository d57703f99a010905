import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { chownSync, closeSync, mkdtempSync, openSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Address, freePort, host } from './ports.ts';
import { until } from './until.ts';
import { endWithUs, removeAfterUs } from './watchdog.ts';

export interface ServerProcess extends Address {
  dir: string;
  readonly pid: number;
  /** What the server has printed since it last started. */
  log(): string;
  /** Ends the server and removes its directory. Safe to call twice. */
  stop(): Promise<void>;
  /** Ends the server as a crash would, and keeps its directory. */
  kill(): Promise<void>;
  /** Kills the server if it is running, then starts it on the same port and directory. */
  restart(): Promise<void>;
  /** SIGSTOP: connections stay open and get no answer. */
  pause(): void;
  resume(): void;
}

export interface Place {
  dir: string;
  port: number;
  /** Spawn options for the user who owns `dir`. */
  user: { uid?: number; gid?: number };
}

export interface ServerRecipe {
  name: string;
  /** The user to run as when we are root, for servers that refuse root. */
  userIfRoot?: string;
  killSignal?: NodeJS.Signals;
  /** Prepares the empty directory and returns the command line. */
  prepare(place: Place): Promise<{ path: string; args: string[]; env?: Record<string, string> }>;
  /** Judges by the server's own output, so that nothing connects to a port that another program took. */
  isReady(log: string, place: Place): boolean;
}

function userIds(name: string | undefined): Place['user'] {
  if (name === undefined || process.getuid?.() !== 0) return {};
  const id = (flag: string) => Number(execFileSync('id', [flag, name], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

async function startOnce(recipe: ServerRecipe): Promise<ServerProcess> {
  const { name, killSignal = 'SIGKILL' } = recipe;
  const user = userIds(recipe.userIfRoot);
  const port = await freePort();
  const dir = mkdtempSync(join(tmpdir(), `leasekit-${name}-`));
  const cancelRemoval = removeAfterUs(dir);
  chownSync(dir, user.uid ?? -1, user.gid ?? -1);
  const place = { dir, port, user };
  const { path, args, env } = await recipe.prepare(place);
  const logFile = join(dir, 'server.log');
  const log = () => readFileSync(logFile, 'utf8');
  let child: ChildProcess;
  let exited: Promise<unknown>;

  async function launch() {
    const out = openSync(logFile, 'w');
    const environment = { ...process.env, LC_ALL: 'C', ...env };
    child = spawn(path, args, {
      ...user,
      cwd: dir,
      env: environment,
      detached: true,
      stdio: ['ignore', out, out],
    });
    closeSync(out);
    endWithUs(child, killSignal);
    let ended: string | undefined;
    exited = new Promise((resolve) => child.once('exit', resolve).once('error', resolve)).then((reason) => {
      ended = String(reason);
    });
    await until(`${name} to start`, () => ended !== undefined || recipe.isReady(log(), place));
    if (ended !== undefined) throw new Error(`${name} ended while starting (${ended}):\n${log()}`);
  }
  async function kill() {
    child.kill('SIGCONT');
    child.kill(killSignal);
    await exited;
  }
  async function stop() {
    await kill();
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
    cancelRemoval();
  }

  await launch().catch(async (error) => {
    await stop();
    throw error;
  });
  return {
    host,
    port,
    dir,
    get pid() {
      return child.pid as number;
    },
    log,
    stop,
    kill,
    restart: () => kill().then(launch),
    pause: () => void child.kill('SIGSTOP'),
    resume: () => void child.kill('SIGCONT'),
  };
}

/** Starts a server on a free loopback port in a temporary directory. It never outlives this process. */
export async function startServer(recipe: ServerRecipe): Promise<ServerProcess> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await startOnce(recipe);
    } catch (error) {
      // Another process can take the port between our choosing it and the server's binding it.
      if (attempt === 3 || !/already in use/i.test(String(error))) throw error;
    }
  }
}

/** Runs the set-up of several servers. If it fails, those it had passed to `track` are stopped. */
export async function startGroup<T extends object>(
  setUp: (track: <S extends ServerProcess>(starting: Promise<S>) => Promise<S>) => Promise<T>,
): Promise<T & { stop(): Promise<void> }> {
  const members: Promise<ServerProcess>[] = [];
  const stop = async () => {
    await Promise.allSettled(members.map(async (member) => (await member).stop()));
  };
  try {
    const group = await setUp((starting) => {
      members.push(starting);
      return starting;
    });
    return Object.assign(group, { stop });
  } catch (error) {
    await stop();
    throw error;
  }
}
