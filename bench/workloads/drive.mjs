// The loops that call a contender. A job is { call(i), check(result, i)?, prepare(i)? }, for i = 0, 1, 2...
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';

/** Milliseconds on the machine's monotonic clock, which all processes share. */
export function now() {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1000 + nanoseconds / 1e6;
}

export const range = (length) => Array.from({ length }, (_, index) => index);

/**
 * Keeps `inFlight` calls going, from index `from`, until `count` are done or `ms` have passed.
 * It reads the clock about once a millisecond, so a call costs it one comparison.
 */
export async function drive({ call, check }, { inFlight, from = 0, count = 2 ** 30, ms = Infinity }) {
  const startedAt = performance.now();
  let end = from + count;
  let next = from;
  let nextLook = from;
  let turnedAt = 0;
  let turn;
  async function lane() {
    while (next < end) {
      const index = next++;
      const result = await call(index);
      if (check !== undefined && !check(result, index))
        throw new Error(`Wrong result: ${JSON.stringify(result)}`);
      if (turn !== undefined) await turn;
      if (index < nextLook) continue;
      const elapsed = performance.now() - startedAt;
      nextLook = index + Math.min(4096, Math.ceil((index - from) / elapsed));
      if (elapsed >= ms) end = next;
      // Calls that never touch the network would otherwise starve timers and sockets.
      if (elapsed - turnedAt < 10) continue;
      turnedAt = elapsed;
      // All lanes wait, or those that are left would keep the loop from turning, in ever smaller batches.
      turn = nextTurn();
      await turn;
      turn = undefined;
    }
  }
  await Promise.all(range(inFlight).map(lane));
  const elapsedMs = performance.now() - startedAt;
  return { done: next - from, elapsedMs, rate: ((next - from) * 1000) / elapsedMs };
}

/**
 * Gives a function that times `job` for about `ms`, on indexes that it has not used before.
 * A job with `prepare` runs in batches, each prepared off the clock.
 */
export function timer(job, inFlight) {
  let from = 0;
  let count = inFlight;
  async function timeBatch(ms) {
    if (!job.prepare) return drive(job, { inFlight, from, ms });
    const preparation = await drive({ call: job.prepare }, { inFlight, from, count });
    const batch = await drive(job, { inFlight, from, count });
    const fitting = (count * ms) / (preparation.elapsedMs + batch.elapsedMs);
    count = Math.max(inFlight, Math.ceil(Math.min(fitting, 20_000)));
    return batch;
  }
  return async (ms) => {
    const enoughAt = performance.now() + ms * 0.7;
    let [done, elapsedMs] = [0, 0];
    do {
      const batch = await timeBatch(ms);
      from += batch.done;
      done += batch.done;
      elapsedMs += batch.elapsedMs;
    } while (performance.now() < enoughAt);
    return { done, next: from, rate: (done * 1000) / elapsedMs };
  };
}

/** Starts `call(i, dueAt)` on a fixed schedule, whether or not earlier calls have ended, as users do. */
export async function atSteadyRate(call, { perSecond, startAt, ms }) {
  const calls = [];
  for (let index = 0; index < (perSecond * ms) / 1000; index++) {
    const dueAt = startAt + (index * 1000) / perSecond;
    while (now() < dueAt) await sleep(dueAt - now());
    calls.push(call(index, dueAt));
  }
  await Promise.all(calls);
}

/** How long each of `count` calls takes, one after another. */
export async function latencies({ prepare, call }, count) {
  const times = [];
  for (const index of range(count)) {
    await prepare?.(index);
    const startedAt = performance.now();
    await call(index);
    times.push(performance.now() - startedAt);
  }
  return times;
}
