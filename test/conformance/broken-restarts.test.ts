import { randomUUID } from 'node:crypto';
import { test } from 'vitest';
import { InProcessBus } from '../../src/stores/in-process/bus.ts';
import { runExample } from '../expiring/doc-example.ts';
import { expectCaught } from './expect-caught.ts';

const { mapStore } = runExample('writing-a-store.md', 'A complete example');

/** A restart empties it and resets the count of writes, which earlier checks have advanced. */
function counting(stampOf) {
  const rows = new Map();
  let count = 1000;
  rows.set = (name, row) => Map.prototype.set.call(rows, name, { ...row, stamp: stampOf(++count) });
  async function restart() {
    rows.clear();
    count = 0;
  }
  return { open: () => mapStore(rows), restart };
}

/** A restart undoes the last swap of each name that `loses` picks. */
function rollingBack({ loses = (_swap) => true, marks = true, restamps = true } = {}) {
  const rows = new Map();
  const earlier = new Map();
  const inherited = new Set();
  const sound = mapStore(rows);
  const mark = (all) => all.map((seen) => ({ ...seen, inherited: marks && inherited.has(seen.stamp) }));
  const store = {
    ...sound,
    read: (...args) => sound.read(...args).then(mark),
    swap(swaps) {
      for (const { name } of swaps.filter(loses)) if (rows.has(name)) earlier.set(name, rows.get(name));
      return sound.swap(swaps).then(mark);
    },
  };
  async function restart() {
    for (const [name, row] of earlier) rows.set(name, row);
    for (const row of rows.values()) {
      if (restamps) row.stamp = randomUUID();
      inherited.add(row.stamp);
    }
  }
  return { open: () => store, restart };
}

/** A restart loses its member lists. `ageOf` is told whether an announcement created the list. */
function losingLists(ageOf) {
  let bus: InProcessBus;
  async function restart() {
    bus = new InProcessBus();
    const announce = bus.announce.bind(bus);
    bus.announce = async (group, ...rest) => {
      const listAgeMs = ageOf(!bus.hasList(group));
      const audience = await announce(group, ...rest);
      return audience && { ...audience, listAgeMs };
    };
  }
  restart();
  return { open: () => ({ ...mapStore(), bus }), bus: true, restart };
}

test('a store that stamps with a padded counter fails', () =>
  expectCaught(
    'one restart to the next',
    counting(() => randomUUID()),
    counting((count) => String(count).padStart(20, '0')),
  ));

test.each([
  ['hides that a restart lost an overwrite', { marks: false, loses: ({ draft }) => draft }],
  ['hides that a restart lost a delete', { marks: false, loses: ({ draft }) => !draft }],
  ['keeps the stamp of an inherited record', { restamps: false }],
])('a store that %s fails', (_fault, flaws) =>
  expectCaught('or an inherited record', rollingBack(), rollingBack(flaws)),
);

test.each([
  ['loses lists, yet gives every list an age of Infinity', () => Number.POSITIVE_INFINITY],
  ['knows no age for a list that renew created', (announced) => (announced ? 0 : Number.POSITIVE_INFINITY)],
])('a store that %s fails', (_fault, ageOf) =>
  expectCaught(
    'tells its age',
    losingLists(() => 0),
    losingLists(ageOf),
  ),
);
