import type { Socket } from 'node:net';

/** What happens to the bytes that travel one way through a proxied connection. */
export interface LaneFaults {
  drop: boolean;
  hold: boolean;
  delayMs: number;
  /** Called whenever bytes are held back or dropped. */
  onAffected(effect: 'hold' | 'drop'): void;
}

const maxQueuedBytes = 16 * 1024 * 1024;

/**
 * Carries bytes, in order, from one socket to the other, and then the end of the stream.
 * Returns a function to call when the faults have changed.
 */
export function openLane(from: Socket, to: Socket, faults: () => LaneFaults): () => void {
  const queue: { chunk: Buffer | 'end'; arrivedAt: number }[] = [];
  let queuedBytes = 0;
  let timer: NodeJS.Timeout | undefined;

  function flush() {
    clearTimeout(timer);
    const { hold, delayMs, onAffected } = faults();
    while (queue.length > 0 && !hold) {
      const { chunk, arrivedAt } = queue[0];
      const waitMs = arrivedAt + delayMs - performance.now();
      if (waitMs > 0) {
        timer = setTimeout(flush, waitMs).unref();
        break;
      }
      queue.shift();
      if (chunk === 'end') to.destroySoon();
      else {
        queuedBytes -= chunk.length;
        if (to.writable) to.write(chunk);
      }
    }
    if (hold && queuedBytes > 0) onAffected('hold');
    if (queuedBytes + to.writableLength > maxQueuedBytes) from.pause();
    else from.resume();
  }

  from.on('data', (chunk: Buffer) => {
    const { drop, onAffected } = faults();
    if (drop) return onAffected('drop');
    queue.push({ chunk, arrivedAt: performance.now() });
    queuedBytes += chunk.length;
    flush();
  });
  from.on('close', () => {
    queue.push({ chunk: 'end', arrivedAt: performance.now() });
    flush();
  });
  to.on('drain', flush);
  return flush;
}
