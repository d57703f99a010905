import { AsyncLocalStorage } from 'node:async_hooks';

/**
 * For what outlives its caller. Promises, timers and sockets keep the async context that they were made in,
 * and with it a whole request and its trace.
 */
export const outsideRequests: <T>(run: () => T) => T = AsyncLocalStorage.snapshot();
