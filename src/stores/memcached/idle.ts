import type { Socket } from 'node:net';
import type { MemcachedNode } from './client.ts';

const IDLE_MS = 1000;

/** For a connection that the store opened after its owner had disconnected, perhaps in order to exit. */
export function disconnectWhenIdle(node: MemcachedNode, socket: Socket): void {
  let { bytesWritten } = socket;
  const timer = setInterval(() => {
    if (socket.destroyed) clearInterval(timer);
    else if (socket.bytesWritten === bytesWritten && node.commandQueue.length === 0) void node.disconnect();
    bytesWritten = socket.bytesWritten;
  }, IDLE_MS).unref();
}
