import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BATCH_LIMIT, Backlog } from '../../src/change-feed/backlog.ts';
import { spellings } from '../../src/change-feed/catalog.ts';
import { canResume, formatCoverage, parseCoverage } from '../../src/change-feed/coverage.ts';
import { parseLsn, stillRunning } from '../../src/change-feed/positions.ts';
import { createRandom, seed } from '../support/seed.ts';

const ROWS = 8;
const UNMAPPABLE = 7;
const relation = { relationOid: -5, keyColumns: ['id'], columns: [{ name: 'id' }] };
const target = { table: 'items', cache: {}, keys: ({ id }) => (id === UNMAPPABLE ? undefined : [`${id}`]) };
const routes = new Map([[2 ** 32 - 5, [target]]]);

/** A log whose commits become visible late and in any order, with ids that wrap around. */
function modelDatabase(random) {
  const log = [];
  const versions = Array(ROWS).fill(0);
  const invisible = new Map<bigint, number[]>();
  let nextXid = 2n ** 32n * BigInt(random.int(1, 3)) - BigInt(random.pick([10, 2 ** 31 + 10]));
  let lastEnded = nextXid - 1n;
  const anyRow = () => random.int(0, ROWS - 1);

  function change() {
    const [id, other] = [anyRow(), anyRow()];
    if (random.chance(0.02)) return [{ tag: 'truncate', relations: [relation] }, [...versions.keys()]];
    return random.pick([
      [{ tag: 'insert', relation, new: { id } }, [id]],
      [{ tag: 'delete', relation, key: { id } }, [id]],
      [{ tag: 'update', relation, new: { id } }, [id]],
      [{ tag: 'update', relation, key: { id: other }, new: { id } }, [id, other]],
    ]);
  }
  function commit() {
    const xid = nextXid++;
    const changes = Array.from({ length: random.int(1, 4) }, change);
    const commitEndLsn = `0/${(log.length + 1).toString(16)}`;
    const begin = { tag: 'begin', xid: Number(BigInt.asIntN(32, xid)), commitTime: 0n };
    log.push([begin, ...changes.map(([message]) => message), { tag: 'commit', commitEndLsn }]);
    invisible.set(
      xid,
      changes.flatMap(([, ids]) => ids),
    );
  }
  function reveal() {
    if (invisible.size === 0) return;
    const [xid, ids] = random.pick([...invisible]);
    invisible.delete(xid);
    if (xid > lastEnded) lastEnded = xid;
    for (const id of ids) versions[id]++;
  }
  const snapshot = () => `0:${lastEnded + 1n}:${[...invisible.keys()].filter((xid) => xid < lastEnded)}`;
  return { log, versions, anyRow, commit, reveal, snapshot };
}

/** The follower's loop, one step at a time. A flaw breaks one of its rules. */
function modelFollower(database, cached, slot, flaw) {
  const backlog = new Backlog(routes);
  let sent = slot.confirmed;
  let unread = [];
  function* work() {
    for (;;) {
      const batch = backlog.take();
      const acknowledge = () => (slot.confirmed = Number(batch.position ?? slot.confirmed));
      if (flaw === 'acknowledges first') yield acknowledge();
      while (flaw !== 'ignores visibility' && stillRunning(batch.xids, database.snapshot()).length > 0) yield;
      if (batch.resets.size > 0) yield cached.clear();
      for (const key of batch.names.get(target.cache)?.keys ?? []) yield cached.delete(Number(key));
      yield acknowledge();
    }
  }
  const steps = work();
  return {
    step: () => steps.next(),
    heartbeat: () => unread[0]?.tag !== 'begin' && backlog.heartbeat(BigInt(sent)),
    receive() {
      if (unread.length === 0 && sent < database.log.length) unread = [...database.log[sent++]];
      if (unread.length > 0) backlog.accept(unread.shift());
    },
  };
}

/** Gives the rows that are stale once everything has settled. */
function simulate(runSeed, flaw?) {
  const random = createRandom(runSeed);
  const database = modelDatabase(random);
  const cached = new Map();
  const slot = { confirmed: 0 };
  let follower = modelFollower(database, cached, slot, flaw);
  function read() {
    const id = database.anyRow();
    if (!cached.has(id)) cached.set(id, database.versions[id]);
  }
  const progress = [read, database.reveal, () => follower.heartbeat()];
  for (let i = 0; i < 4; i++)
    progress.push(
      () => follower.receive(),
      () => follower.step(),
    );
  for (let step = random.int(20, 600); step > 0; step--) {
    if (random.chance(0.02)) follower = modelFollower(database, cached, slot, flaw);
    if (random.chance(0.06)) database.commit();
    random.pick(progress)();
  }
  for (let step = 0; step < 2000; step++) random.pick(progress)();
  expect(slot.confirmed, `run ${runSeed}`).toBe(database.log.length);
  return [...cached].filter(([id, version]) => version !== database.versions[id]);
}

const runs = Array.from({ length: 1000 }, (_, index) => seed + index);

test('late visibility, heartbeats, split transactions and crashes leave no stale row', () => {
  for (const run of runs) expect(simulate(run), `run ${run}`).toEqual([]);
});

test.each(['ignores visibility', 'acknowledges first'])(
  'the simulation catches a follower that %s',
  (flaw) => {
    expect(runs.some((run) => simulate(run, flaw).length > 0)).toBe(true);
  },
);

test('a transaction of any size passes through batches of bounded size, and only the last has a position', () => {
  const backlog = new Backlog(routes);
  backlog.accept({ tag: 'begin', xid: 9, commitTime: 0n });
  for (let id = 10; id < 20_010; id++) {
    backlog.accept({ tag: 'insert', relation, new: { id } });
    if (!backlog.isFull) continue;
    expect(backlog.take()).toMatchObject({ size: BATCH_LIMIT, xids: new Set([9]), position: undefined });
  }
  backlog.accept({ tag: 'commit', commitEndLsn: '1/0' });
  expect(backlog.take().position).toBe(2n ** 32n);
});

test('32-bit ids are judged as their 64-bit originals would be', () => {
  const offsets = fc.uniqueArray(fc.integer({ min: -(2 ** 31) + 1, max: 2 ** 31 - 1 }));
  fc.assert(
    fc.property(fc.bigInt(2n ** 32n, 2n ** 63n), offsets, (xmax, offsets) => {
      const xids = offsets.map((offset) => xmax + BigInt(offset));
      const listed = xids.filter((xid) => xid < xmax && xid % 2n === 0n);
      const asLogged = (list) => list.map((xid) => Number(BigInt.asIntN(32, xid)));
      const running = xids.filter((xid) => xid >= xmax || listed.includes(xid));
      expect(stillRunning(asLogged(xids), `1:${xmax}:${listed}`)).toEqual(asLogged(running));
    }),
    { seed },
  );
});

test('log positions keep all 64 bits', () => {
  expect(['0/0', '16/B374D848', 'FFFFFFFF/FFFFFFFF'].map(parseLsn)).toEqual([
    0n,
    0x16b374d848n,
    2n ** 64n - 1n,
  ]);
});

test('any table name becomes quoted identifiers and nothing else', () => {
  const name = fc.string({ unit: fc.constantFrom('"', '.', 'A', 'b', ' ', ';'), minLength: 1 });
  const quoted = /^"([^"]|"")+"(\."([^"]|"")+")?$/;
  fc.assert(
    fc.property(name, (table) => spellings(table).every((spelling) => quoted.test(spelling))),
    { seed, numRuns: 2000 },
  );
});

test('a slot is resumed only under the record that it was made with, whose format is fixed', () => {
  const comment = 'leasekit-feed 1 {"layout":"a","membership":"b","definitions":{"items":"c"}}';
  const coverage = { layout: 'a', membership: 'b', definitions: { items: 'c' } };
  const slot = { fits: true, lost: false, confirmed: '0/1' };
  expect(formatCoverage(coverage)).toBe(comment);
  expect(canResume(slot, parseCoverage(comment), coverage)).toBe(true);
  const others = [null, 'notes', comment.slice(0, -1), comment.replace(' 1 ', ' 2 ')];
  for (const other of [...others, comment.replace('"a"', '"x"'), comment.replace('"b"', '"x"')]) {
    expect(canResume(slot, parseCoverage(other), coverage)).toBe(false);
  }
  for (const other of [undefined, { ...slot, lost: true }, { ...slot, fits: false }]) {
    expect(canResume(other, coverage, coverage)).toBe(false);
  }
});
