import { onTestFinished } from 'vitest';
import { ExpiringMap } from '../../src/expiring/expiring-map.ts';
import { namespace, recordName } from '../../src/store/names.ts';
import { uniquePrefix } from '../support/stores.ts';

/** A map that is closed after the test, with a deadline that a busy machine does not trip. */
export function mapOn(store, options = {}) {
  const map = new ExpiringMap({
    store,
    prefix: uniquePrefix(),
    ttlMs: 600_000,
    storeTimeoutMs: 20_000,
    ...options,
  });
  onTestFinished(() => map.close());
  return map;
}

/** Two maps on one prefix and separate connections. `wrap` goes around the first one's store. */
export async function pair(context, options = {}, wrap = (store) => store) {
  const prefix = uniquePrefix();
  const store = await context.open();
  return {
    a: mapOn(wrap(await context.open()), { prefix, ...options }),
    b: mapOn(store, { prefix, ...options }),
    store,
    prefix,
    nameOf: (key) => recordName(namespace(prefix, 'x'), key),
  };
}

/** The same store, with some members replaced. */
export function altered(store, changes) {
  const { label, clock, local, maxBatch, maxDataBytes } = store;
  const calls = { read: (...args) => store.read(...args), swap: (...args) => store.swap(...args) };
  return { label, clock, local, maxBatch, maxDataBytes, ...calls, ...changes };
}

/** Lets a test act inside the next swap, once. */
export function interceptor() {
  let next: ((send) => Promise<unknown>) | undefined;
  return {
    wrap: (store) =>
      altered(store, {
        local: false,
        swap(swaps) {
          const around = next ?? ((send) => send());
          next = undefined;
          return around(() => store.swap(swaps));
        },
      }),
    beforeSwap(act) {
      next = (send) => act().then(send);
    },
    /** The next swap that lands loses its reply, `act` runs, and the client sends it again. */
    betweenCopies(act) {
      const resend = async (send) => {
        const reply = await send();
        if (reply[0].wrote) return act().then(send);
        next = resend;
        return reply;
      };
      next = resend;
    },
  };
}
