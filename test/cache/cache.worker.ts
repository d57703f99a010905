import { LeaseCache } from '../../src/index.ts';
import { openStore } from '../support/open-store.ts';

// One cache in a process of its own. Each message is a call, and is answered under its id.
const { description, options, skewMs = 0 } = JSON.parse(process.argv[2] as string);
const realNow = Date.now;
Date.now = () => realNow() + skewMs;

const { store } = await openStore(description);
const cache = new LeaseCache({ store, ttlMs: 60_000, storeTimeoutMs: 10_000, onError() {}, ...options });
const hang = (id: number) => new Promise(() => process.send({ id, result: 'hanging' }));

const calls = {
  read: (_, key, value) => cache.read(key, () => value),
  invalidate: (_, key) => cache.invalidate(key),
  hangInLoad: (id, key) => cache.get(key, () => hang(id)),
  hangInWrite: (id, key) => cache.write(key, () => hang(id)),
  /** Says so, blocks the event loop until the file exists, and reads before any timer or message can run. */
  async blockThenRead(id, key, value, file) {
    const { existsSync } = await import('node:fs');
    await new Promise((resolve) => process.send({ id, blocked: true }, resolve));
    const giveUpAt = performance.now() + 20_000;
    while (!existsSync(file) && performance.now() < giveUpAt)
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    return cache.read(key, () => value);
  },
};

process.on('message', async ({ id, call, args }) =>
  process.send({ id, result: await calls[call](id, ...args) }),
);
process.send({ id: 0, result: 'ready' });
