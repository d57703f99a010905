import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type Server } from 'node:net';

export const host = '127.0.0.1';

export interface Address {
  host: string;
  port: number;
}

/**
 * Listens on a free loopback port. It lies below the range that the kernel gives to outgoing
 * connections, so none of those can take it while a server restarts.
 */
export async function listenOnFreePort(server: Server): Promise<number> {
  for (let attempt = 1; ; attempt++) {
    const port = randomInt(12_000, 32_000);
    try {
      await once(server.listen(port, host), 'listening');
      return port;
    } catch (error) {
      if (attempt === 20) throw error;
    }
  }
}

export async function freePort(): Promise<number> {
  const server = createServer();
  const port = await listenOnFreePort(server);
  await once(server.close(), 'close');
  return port;
}
