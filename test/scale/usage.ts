/** Bytes in use after a full collection. Needs `node --expose-gc`. */
export function heapAfterGc(): number {
  (globalThis.gc as () => void)();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

/** The CPU time of this process so far, in all its threads. */
export function cpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}
