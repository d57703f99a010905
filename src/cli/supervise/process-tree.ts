import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { monotonicMs } from './messages.ts';

const POLL_MS = 20;
/** A killed process runs no more code, but one that is stuck in the kernel may stay listed. */
const MAX_KILL_ROUNDS = 50;

interface ProcessEntry {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  readonly session: number;
}

/** A command that leads its own session, and the processes that it has started. */
export class ProcessTree {
  readonly #leader: number;
  #sessions: Set<number>;

  constructor(leader: number) {
    this.#leader = leader;
    this.#sessions = new Set([leader]);
  }

  /** Sends SIGTERM, and SIGKILL to whatever is left at `killAt()`. Resolves when nothing is left. */
  async end(killAt: () => number): Promise<void> {
    if (monotonicMs() < killAt()) this.#signalAll('SIGTERM', 'SIGCONT');
    while (monotonicMs() < killAt() && this.#groups().length > 0) await sleep(POLL_MS);
    for (let round = 0; round < MAX_KILL_ROUNDS && this.#signalAll('SIGKILL'); round++) await sleep(POLL_MS);
  }

  #signalAll(...signals: NodeJS.Signals[]): boolean {
    const groups = this.#groups();
    for (const signal of signals) for (const group of groups) sendSignal(-group, signal);
    return groups.length > 0;
  }

  /** Programs such as `timeout` leave the command's group. Only Linux lists enough to follow them. */
  #groups(): number[] {
    if (process.platform !== 'linux') return sendSignal(-this.#leader, 0) ? [this.#leader] : [];
    const all = livingProcesses();
    const members = new Set(all.filter(({ session }) => this.#sessions.has(session)));
    for (const member of members) {
      for (const other of all) if (other.parent === member.pid) members.add(other);
    }
    this.#sessions = new Set([...members].map(({ session }) => session));
    return [...new Set([...members].map(({ group }) => group))];
  }
}

/** Whether the process, or with a negative number the group, was there to get it. */
export function sendSignal(target: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(target, signal);
  } catch {
    return false;
  }
}

function livingProcesses(): ProcessEntry[] {
  return readdirSync('/proc').flatMap((pid) => {
    if (!/^\d+$/.test(pid)) return [];
    try {
      const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
      // The fields follow the program's name, which may itself hold spaces and brackets.
      const [state, parent, group, session] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
      if (state === 'Z' || state === 'X') return [];
      return [{ pid: Number(pid), parent: Number(parent), group: Number(group), session: Number(session) }];
    } catch {
      return []; // It ended while we looked.
    }
  });
}
