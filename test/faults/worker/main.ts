// One application process. It works from "start" until "stop", and must then exit by itself.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { LeaseCache, Locks } from '../../../src/index.ts';
import { createRandom } from '../../support/seed.ts';
import { until } from '../../support/until.ts';
import { cachesOf, KEYS, LOCK_LEASE_MS, PREFIX } from '../caches.ts';
import type { Brief, Order } from '../crew.ts';
import { now } from '../judging/events.ts';
import { open } from './connect.ts';
import { Journal } from './journal.ts';
import { serveTerm, takeLock } from './locking.ts';
import { bentoCache, cacheAside } from './peers.ts';
import { probe } from './probe.ts';
import { LoaderError, Traffic } from './traffic.ts';

const TICK_MS = 30;
const CHANGE_SHARE = 0.008;
/** Calls under way on one cache, past which it is given no more. */
const MAX_OPEN_CALLS = 600;

const brief: Brief = JSON.parse(process.argv[2]);
const { setup } = brief;
const random = createRandom(brief.seed);
const journal = new Journal(brief.name);
const truth = new Redis({ ...brief.truth, enableAutoPipelining: true });
const around = { journal, truth, random };
const stopping = new AbortController();
const running = new Set<Promise<unknown>>();
const trueTime = Date.now;
let lastError: Error | undefined;
process.on('unhandledRejection', (error) => journal.problem('no unhandled rejection', error));

// A worker may be started during another fault.
const { store, client, close } = await until('a connection', () => open(setup, brief.access));
const peer = { bentocache: bentoCache, 'cache-aside': cacheAside }[setup.subject];
const users = await Promise.all(
  Object.entries(cachesOf(setup)).map(async ([name, { options, changes }]) => {
    const traffic = new Traffic(name, around);
    const onError = (error) => {
      lastError = error;
      if (isStoreError(error)) traffic.storeErrorAt = now();
      else if (error.code !== 'LEASE_LOST' && !(error.cause instanceof LoaderError))
        journal.problem('errors', error);
    };
    traffic.cache = peer
      ? await peer(client, options.ttlMs)
      : new LeaseCache({ store, prefix: `${PREFIX}-${name}`, ...options, onError });
    return { traffic, changes, cache: traffic.cache, memory: options.memory, openCalls: 0 };
  }),
);
const locks = peer || store.refusesLocks ? undefined : openLocks();

function isStoreError(error): boolean {
  return /^STORE_/.test(error.code === 'REFRESH_FAILED' ? error.cause.code : error.code);
}

function openLocks(): Locks {
  const onError = (error) => {
    if (!isStoreError(error) && error.code !== 'LEASE_LOST') journal.problem('errors', error);
  };
  return new Locks({ store, prefix: `${PREFIX}-locks`, leaseMs: LOCK_LEASE_MS, waitMs: 2000, onError });
}

async function track(work: Promise<unknown>): Promise<void> {
  running.add(work);
  await work;
  running.delete(work);
}

async function repeat(step: () => unknown, restMs: number): Promise<void> {
  while (!stopping.signal.aborted) {
    await step();
    await sleep(restMs);
  }
}

/** Starts calls at the set rate, whether or not earlier ones have returned. */
function startCalls(): void {
  const user = random.pick(users);
  const calls = Math.floor((setup.rate * TICK_MS) / 1000 + random.next());
  for (let i = 0; i < calls && user.openCalls < MAX_OPEN_CALLS; i++) {
    const luck = random.next();
    const { traffic } = user;
    const read = () => (luck > 0.97 && !peer ? traffic.getMany() : traffic.read());
    user.openCalls++;
    void track(luck < CHANGE_SHARE ? traffic.change(random.pick(user.changes)) : read()).then(() => {
      user.openCalls--;
    });
  }
}

const orders: Record<Order['type'], (order) => unknown> = {
  start() {
    void track(repeat(startCalls, TICK_MS));
    if (!locks) return;
    for (let i = 0; i < 2; i++) void track(repeat(() => takeLock(locks, around), 100));
    void track(repeat(() => serveTerm(locks, around, stopping.signal), 20));
  },
  skew({ ms }) {
    Date.now = () => trueTime() + ms;
  },
  probe: () => (peer ? { serviceAt: now(), memoryAt: now() } : probe(brief, users, locks)),
  async rest() {
    stopping.abort();
    while (running.size > 0) await Promise.all(running);
  },
  async stop() {
    await Promise.all(users.flatMap(({ traffic }) => KEYS.map((key) => traffic.read(key))));
    await Promise.all([locks?.close(), ...users.map(({ cache }) => cache.close())]);
    await close();
    // A refresh in the background may still be reading the source of truth.
    await sleep(400);
    truth.disconnect();
    await journal.close();
    process.channel.unref();
  },
};

process.on('message', async (order: Order) => {
  try {
    process.send({ answers: order.serial, result: await orders[order.type](order) });
  } catch (error) {
    const failure = `${error.message}: ${error.cause?.message}. Last reported: ${lastError?.message}`;
    process.send({ answers: order.serial, failure });
  }
});
process.send({ answers: 0 });
