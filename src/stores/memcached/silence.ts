import type { Socket } from 'node:net';
import { setImmediate, setTimeout } from 'node:timers/promises';

/** It may be this process that stood still, with a command unsent or a reply unread. */
const LAST_CHANCE_MS = 100;

/**
 * Closes a socket that owes replies and has been silent for the client's `timeout`. Version 1.7 of the
 * client leaves that to the socket's idle timer, which each further command restarts. Later versions keep
 * the deadline themselves, and switch that timer off.
 */
export class SilenceWatch {
  readonly #socket: Socket;
  #unanswered = 0;
  #bytesRead = 0;
  #silentSince = 0;
  #overdue = false;

  constructor(socket: Socket) {
    this.#socket = socket;
  }

  asked(): void {
    const { bytesRead, timeout } = this.#socket;
    if (this.#unanswered++ === 0 || bytesRead !== this.#bytesRead) {
      this.#bytesRead = bytesRead;
      this.#silentSince = performance.now();
    } else if (timeout && performance.now() - this.#silentSince > timeout) void this.#closeIfStillSilent();
  }

  answered(): void {
    this.#unanswered--;
  }

  async #closeIfStillSilent(): Promise<void> {
    if (this.#overdue) return;
    this.#overdue = true;
    const { bytesRead } = this.#socket;
    await setTimeout(LAST_CHANCE_MS, undefined, { ref: false });
    // A late timer fires before the sockets are read.
    await setImmediate();
    this.#overdue = false;
    if (this.#socket.bytesRead === bytesRead) this.#socket.destroy();
  }
}

const watches = new WeakMap<Socket, SilenceWatch>();

/** One for each socket, since several attempts to connect can meet the same one. */
export function watchOver(socket: Socket): SilenceWatch {
  const watch = watches.get(socket) ?? new SilenceWatch(socket);
  watches.set(socket, watch);
  return watch;
}
