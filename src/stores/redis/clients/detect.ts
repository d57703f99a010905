import { describe } from '../../../common/checks.ts';
import { isThenable } from '../../../common/thenable.ts';
import { ArgumentError } from '../../../errors.ts';
import type { Driver } from '../driver.ts';
import { glideDriver, isGlideClient } from './glide.ts';
import { ioDriver, isIoClient } from './ioredis.ts';
import { isNodeRedisClient, nodeRedisDriver } from './node-redis.ts';

/** Tells the clients apart by their shape, so that none of their packages is imported. */
export function driverFor(client: object): Driver {
  if (typeof client === 'object' && client !== null) {
    if (isIoClient(client)) return ioDriver(client);
    if (isNodeRedisClient(client)) return nodeRedisDriver(client);
    if (isGlideClient(client)) return glideDriver(client);
  }
  const wanted = 'an ioredis, iovalkey, node-redis or Valkey GLIDE client';
  throw new ArgumentError(`The Redis connection must be ${wanted}; got ${explain(client)}`);
}

function explain(client: unknown): string {
  // A URL may hold a password, so it is not shown.
  if (typeof client === 'string') return 'a string. Create the client yourself and pass it.';
  if (isThenable(client)) return 'a promise. Await it first.';
  if (typeof (client as { sendCommand?: unknown } | null)?.sendCommand !== 'function') {
    return `${describe(client)}.`;
  }
  return 'a legacy-mode client, a pipeline or a leased connection. Pass the client that it came from.';
}
