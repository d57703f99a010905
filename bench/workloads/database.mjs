// Steady reads of a few hot rows of PostgreSQL through a cache, while one more process changes them.
import { setTimeout as sleep } from 'node:timers/promises';
import { pgPool } from '../contenders/clients.mjs';
import { highest, percentile, rateOverTime } from '../runner/statistics.mjs';
import { atSteadyRate, now, range } from './drive.mjs';
import { createLedger, staleShare } from './staleness.mjs';
import { keyOf } from './throughput.mjs';
import { seededRandom } from './values.mjs';

export const queryMs = 50;
const warmUpMs = 1500;

async function start(settings) {
  const {
    open,
    member,
    prefix: table,
    processes,
    poolSize,
    hotKeys,
    hotMs,
    ms,
    readsPerSecond,
    writesPerSecond,
  } = settings;
  const [cache, pool, ledger] = [await open(), await pgPool(settings, poolSize), createLedger()];
  // The first set of hot keys serves only to warm the code up.
  const ids = range(hotKeys * (1 + Math.ceil(ms / hotMs)));
  const random = seededRandom(member);
  const hotId = (set) => Math.floor(set) * hotKeys + Math.floor(random() * hotKeys);
  const select = {
    name: 'select',
    text: `SELECT version, pg_sleep(${queryMs / 1000}) FROM ${table} WHERE id = $1`,
  };
  const update = {
    name: 'update',
    text: `UPDATE ${table} SET version = version + 1 WHERE id = $1 RETURNING version`,
  };
  const versionFrom = async (statement, id) =>
    (await pool.query({ ...statement, values: [id] })).rows[0].version;
  const queriedAt = [];
  const readMs = [];

  const get = (id) =>
    cache.get(keyOf(id), async () => {
      queriedAt.push(now());
      return { version: await versionFrom(select, id) };
    });
  async function read(id, dueAt) {
    const startedAt = now();
    ledger.read(id, (await get(id)).version, startedAt);
    readMs.push(now() - dueAt);
  }
  async function write(id) {
    const version = await versionFrom(update, id);
    await cache.invalidate(keyOf(id));
    ledger.change(id, version, now());
  }
  return {
    ...ledger.methods,
    async createTable() {
      await pool.query(`CREATE TABLE ${table} (id int PRIMARY KEY, version int)`);
      await pool.query(`INSERT INTO ${table} SELECT unnest($1::int[]), 0`, [ids]);
    },
    async fill() {
      if (member > 0) await Promise.all(range(poolSize).map(() => versionFrom(select, 0)));
      for (const _ of range(20)) await Promise.all(ids.map(get));
    },
    async run(startAt, ms, firstSet) {
      queriedAt.length = 0;
      readMs.length = 0;
      const [act, perSecond] =
        member === 0 ? [write, writesPerSecond] : [read, readsPerSecond / (processes - 1)];
      await atSteadyRate((index, dueAt) => act(hotId(firstSet + (index * 1000) / perSecond / hotMs), dueAt), {
        perSecond,
        startAt,
        ms,
      });
      return { queriedAt: queriedAt.map((time) => time - startAt), readMs };
    },
    async countLeftStale() {
      const { rows } = await pool.query(`SELECT id, version FROM ${table} WHERE id >= $1`, [hotKeys]);
      const stale = await Promise.all(
        rows.map(async ({ id, version }) => (await get(id)).version !== version),
      );
      return stale.filter(Boolean).length;
    },
  };
}

async function conduct(team, { ms, settleMs = 0 }) {
  const [writer] = team.members;
  await writer.call('createTable');
  await team.all('fill');
  await team.all('run', now() + 100, warmUpMs, 0);
  await staleShare(team);
  const runs = await team.all('run', now() + 100, ms, 1);
  await sleep(settleMs);
  const queries = runs.flatMap(({ queriedAt }) => queriedAt);
  const timeline = rateOverTime(queries, { untilMs: ms, windowMs: 1000, stepMs: 100 });
  return {
    timeline,
    peak: highest(timeline.map(([, rate]) => rate)),
    p99: percentile(
      runs.flatMap(({ readMs }) => readMs),
      99,
    ),
    staleReads: await staleShare(team),
    leftStale: await writer.call('countLeftStale'),
  };
}

export const hotRows = { start, conduct };
