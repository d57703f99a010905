// Every public method, as a job for drive.mjs.
import assert from 'node:assert/strict';
import { ttlMs } from '../contenders/clients.mjs';
import { ours } from '../contenders/leasekit.mjs';
import { median } from '../runner/statistics.mjs';
import { drive, latencies, range, timer } from './drive.mjs';
import { keyOf } from './throughput.mjs';
import { values } from './values.mjs';

const value = values['200 B']()(7);
const load = async () => value;
const isValue = (found) => found?.id === value.id;
const isTrue = (result) => result === true;
const mustNotLoad = () => assert.fail('A hit loaded');
const work = async () => true;
const ten = (key) => range(10).map((index) => `${key}:${index}`);
const cached = (cache, key) => cache.get(key, load);
const stored = (map, key) => map.set(key, value);
const released = (lease) => lease.release().then(() => true);

/**
 * Each is { options?, once?, before?, call, check? }, and its functions get (instance, key, index).
 * `once` runs for each of a fixed set of keys. `before` runs ahead of every call, off the clock.
 * Calls cycle through a set of keys, unless `newKeys`.
 */
const cache = {
  'get (hit)': { once: cached, call: (cache, key) => cache.get(key, mustNotLoad), check: isValue },
  'read (hit)': {
    once: cached,
    call: (cache, key) => cache.read(key, load),
    check: ({ source }) => source === 'hit',
  },
  'read (miss)': {
    newKeys: true,
    call: (cache, key) => cache.read(key, load),
    check: ({ source }) => source === 'filled',
  },
  'getMany (10 hits)': {
    once: (cache, key) => cache.getMany(ten(key), async (keys) => new Map(keys.map((key) => [key, value]))),
    call: (cache, key) => cache.getMany(ten(key), mustNotLoad),
    check: (found) => found.every(isValue),
  },
  inspect: {
    once: cached,
    call: (cache, key) => cache.inspect(key),
    check: ({ state }) => state === 'fresh',
  },
  invalidate: { before: cached, call: (cache, key) => cache.invalidate(key) },
  invalidateTags: {
    before: (cache, key) => cache.get(key, load, { tags: key }),
    call: (cache, key) => cache.invalidateTags(key),
  },
  write: { before: cached, call: (cache, key) => cache.write(key, work), check: isTrue },
  set: {
    options: { versionOf: ({ version }) => version },
    call: (cache, key, version) => cache.set(key, { ...value, version }),
    check: isTrue,
  },
  stats: { call: (cache) => cache.stats() },
};

const locks = {
  'acquire, release': { call: (locks, name) => locks.acquire(name).then(released), check: isTrue },
  'tryAcquire, release': { call: (locks, name) => locks.tryAcquire(name).then(released), check: isTrue },
  withLock: { call: (locks, name) => locks.withLock(name, work), check: isTrue },
  once: {
    newKeys: true,
    call: (locks, name) => locks.once(name, work, { keepMs: 100 }),
    check: ({ ran }) => ran,
  },
  lead: { call: (locks, name) => locks.lead(name, work), check: isTrue },
  holder: {
    once: (locks, name) => locks.acquire(name, { leaseMs: ttlMs }),
    call: (locks, name) => locks.holder(name),
    check: (holder) => holder?.fence > 0,
  },
};

const map = {
  get: { once: stored, call: (map, key) => map.get(key), check: isValue },
  set: { call: stored },
  add: { before: (map, key) => map.delete(key), call: (map, key) => map.add(key, value), check: isTrue },
  touch: { once: stored, call: (map, key) => map.touch(key), check: isTrue },
  take: { before: stored, call: (map, key) => map.take(key), check: isValue },
  increment: { call: (map, key) => map.increment(key), check: ({ count }) => count > 0 },
  delete: { before: stored, call: (map, key) => map.delete(key), check: isTrue },
};

export const methods = Object.entries({ cache, locks, map }).flatMap(([of, group]) =>
  Object.entries(group).map(([name, method]) => ({
    ...method,
    of,
    id: `${of}.${name.replace(/\W+/g, '-').replace(/-$/, '')}`,
    name,
  })),
);

/** Opens as a function that makes one of the three classes, under a prefix of its own. */
export const everyClass = ours(({ LeaseCache, Locks, ExpiringMap }, place) => (of, name, options) => {
  const common = { ...place, ...options, prefix: `${place.prefix}-${name}` };
  return of === 'locks'
    ? new Locks(common)
    : new { cache: LeaseCache, map: ExpiringMap }[of]({ ttlMs, ...common });
});

async function timerFor(create, { of, id, options, once, before, call, check, newKeys }, inFlight) {
  const instance = create(of, id, options);
  // A prepared batch must not meet a key twice.
  const count = once ? inFlight * 4 : 20_000;
  const keys = range(count).map(keyOf);
  const bind = (step) => step && ((i) => step(instance, newKeys ? keyOf(i) : keys[i % count], i));
  if (once) await drive({ call: bind(once) }, { inFlight, count });
  return timer({ prepare: bind(before), call: bind(call), check }, inFlight);
}

export const everyMethod = {
  async start({ open, figures, inFlight, lacks = [] }) {
    const create = await open();
    const timers = new Map();
    for (const method of methods.filter(({ id, of }) => figures.includes(id) && !lacks.includes(of)))
      timers.set(method.id, await timerFor(create, method, inFlight));
    return {
      async round({ roundMs }) {
        const rates = {};
        for (const [id, time] of timers) rates[id] = (await time(roundMs / 5)).rate;
        return rates;
      },
    };
  },
};

/** The methods that act on a whole instance, one call at a time. */
export const wholeInstance = {
  async start({ open, lacks = [] }) {
    const create = await open();
    const keys = range(100).map(keyOf);
    let instance;
    const closing = (of, use) => ({
      async prepare(index) {
        instance = create(of, 'close');
        await use(instance, keyOf(index));
      },
      call: () => instance.close(),
    });
    const cleared = create('cache', 'clear');
    async function refill() {
      const reads = await Promise.all(keys.map((key) => cleared.read(key, load)));
      assert.ok(
        reads.every(({ source }) => source !== 'hit'),
        'A value outlived clear',
      );
    }
    const jobs = Object.entries({
      clear: { prepare: refill, call: () => cleared.clear() },
      cache: closing('cache', cached),
      locks: closing('locks', (locks, name) => locks.acquire(name)),
      map: closing('map', stored),
    }).filter(([name]) => !lacks.includes(name));
    return {
      async round() {
        const rates = {};
        for (const [name, job] of jobs) rates[name] = 1000 / median(await latencies(job, 3));
        return rates;
      },
    };
  },
};
