import { once } from 'node:events';
import pg from 'pg';
import { Locks } from '../../src/index.ts';
import { checkFence } from '../../src/postgres.ts';
import { openStore } from '../support/open-store.ts';

const { role, description, options, database } = JSON.parse(process.argv[2]);
const { store, close } = await openStore(description);
const locks = new Locks({ store, ...options });
// This clock is shared by the processes of one machine.
const tell = (event: string, details = {}) =>
  process.send({ event, at: process.hrtime.bigint(), ...details });
const told = () => once(process, 'message');

const roles = {
  /** Writes when told to, without a look at its lease. */
  async writer() {
    const client = new pg.Client(database);
    await client.connect();
    const outcome = await locks
      .withLock('x', async ({ fence, signal }) => {
        tell('holding', { fence });
        await told();
        await client.query('BEGIN');
        const refusal = await checkFence(client, options.prefix, fence).catch((error) => error.code);
        // Even a program that ignores the refusal cannot write.
        const update = client.query('UPDATE notes SET author = $1 WHERE id = $2', [
          options.owner,
          options.prefix,
        ]);
        await update.catch(() => {});
        await client.query('COMMIT');
        tell('wrote', { refusal, aborted: signal.aborted });
      })
      .catch((error) => error.code);
    tell('ended', { outcome });
    await client.end();
  },

  async holder() {
    const lease = await locks.acquire('x');
    lease.signal.onabort = () => tell('lost', { message: lease.signal.reason.message });
    tell('holding', { fence: lease.fence });
    await told();
  },

  async candidate() {
    const stop = new AbortController();
    void told().then(() => stop.abort());
    const work = async ({ fence, signal }) => {
      tell('leading', { fence });
      await new Promise((resolve) => {
        signal.onabort = () => resolve(tell('stepped down', { fence }));
      });
    };
    tell('campaigning');
    await locks.lead('x', work, { signal: stop.signal });
  },

  /** Closes only its own client, with a lease still held. */
  async careless() {
    await locks.withLock('y', () => {});
    await locks.acquire('x');
    await locks.acquire('x', { waitMs: 50 }).catch(() => {});
    console.log('finished');
  },

  /** Nothing but leasekit keeps it alive while it waits. */
  async closer() {
    const other = new Locks({ store, ...options });
    await other.acquire('x');
    const calls = [locks.acquire('x'), locks.lead('y', ({ signal }) => once(signal, 'abort'))];
    const closing = new Promise((resolve) => setTimeout(resolve, 300).unref()).then(() => locks.close());
    await Promise.allSettled([...calls, closing]);
    const connecting = new Locks({ store, ...options });
    await Promise.allSettled([connecting.acquire('x'), connecting.close()]);
    await other.close();
    await store.read(['still open']);
    console.log('finished');
  },
};

await roles[role]();
if (role !== 'careless') await locks.close();
await close();
