// The change feed: how soon a commit is invalidated, and what a huge transaction costs in memory.
//   npx tsx bench/change-feed.ts [--seconds 10] [--rate 1000] [--rows 1000000]
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import pg from 'pg';
import { checkInteger } from '../src/common/checks.ts';
import { type Child, startChild } from '../test/support/child.ts';
import { startPostgres } from '../test/support/postgres-server.ts';
import { startRedis } from '../test/support/redis-server.ts';
import { startGroup } from '../test/support/server-process.ts';

export interface ChangeFeedFigures {
  /** From sending a one-row UPDATE, which commits by itself, until `invalidate` has returned for its key. */
  latency: { commits: number; commitsPerSecond: number; p50Ms: number; p99Ms: number; maxMs: number };
  /** One UPDATE of every row. The time counts from its commit; the memory is the follower's process's. */
  hugeUpdate: { rows: number; seconds: number; rssBeforeMb: number; peakRssMb: number; peakHeapMb: number };
}

const WARM_UP_SECONDS = 1;
const REPLY_TIMEOUT_MS = 600_000;
/** Both processes read the machine's one monotonic clock. */
const now = () => Number(process.hrtime.bigint()) / 1e6;
const round = (value: number) => Math.round(value * 10) / 10;

function ask<Reply>(follower: Child, command: string): Promise<Reply> {
  follower.send(command);
  return follower.next<Reply>(undefined, REPLY_TIMEOUT_MS);
}

/** Commits go out on a schedule, whether or not earlier ones have returned, so a stall counts in full. */
async function measureLatency(pool: pg.Pool, follower: Child, rate: number, seconds: number) {
  const warmUp = WARM_UP_SECONDS * rate;
  const sentAt: number[] = [];
  const commits: Promise<unknown>[] = [];
  const text = 'UPDATE items SET price = price + 1 WHERE id = $1';
  const began = now();
  for (let id = 0; id < warmUp + seconds * rate; id++) {
    const due = began + (id * 1000) / rate;
    if (due > now()) await sleep(due - now());
    sentAt.push(now());
    commits.push(pool.query({ name: 'update', text, values: [id] }));
  }
  await Promise.all(commits);
  const elapsedSeconds = (now() - sentAt[warmUp]) / 1000;
  const doneAt = await ask<Map<string, number>>(follower, 'times');
  if (doneAt.size !== sentAt.length)
    throw new Error(`${doneAt.size} of ${sentAt.length} keys were invalidated`);
  const delays = sentAt.map((at, id) => (doneAt.get(`item:${id}`) as number) - at).slice(warmUp);
  delays.sort((a, b) => a - b);
  const at = (share: number) => round(delays[Math.ceil(share * delays.length) - 1]);
  const commitsPerSecond = Math.round(delays.length / elapsedSeconds);
  return { commits: delays.length, commitsPerSecond, p50Ms: at(0.5), p99Ms: at(0.99), maxMs: at(1) };
}

async function measureHugeUpdate(pool: pg.Pool, follower: Child, rows: number) {
  const before = await ask<{ rss: number }>(follower, 'watch');
  await pool.query('UPDATE items SET price = price + 1 WHERE id < $1', [rows]);
  const committedAt = now();
  const peak = await ask<{ rss: number; heap: number; keys: number }>(follower, 'peak');
  if (peak.keys !== rows) throw new Error(`${peak.keys} of ${rows} keys were invalidated`);
  const [rssBeforeMb, peakRssMb, peakHeapMb] = [before.rss, peak.rss, peak.heap].map((n) =>
    round(n / 2 ** 20),
  );
  return { rows, seconds: round((now() - committedAt) / 1000), rssBeforeMb, peakRssMb, peakHeapMb };
}

/** Starts its own PostgreSQL (with `fsync` off) and Redis, and a follower in a process of its own. */
export async function benchChangeFeed({
  seconds = 10,
  rate = 1000,
  rows = 1_000_000,
} = {}): Promise<ChangeFeedFigures> {
  checkInteger('seconds', seconds, 1, 120);
  checkInteger('rate', rate, 1, 10_000);
  checkInteger('rows', rows, 1, 10_000_000);
  const servers = await startGroup(async (track) => ({
    postgres: await track(startPostgres({ settings: { autovacuum: 'off' } })),
    redis: await track(startRedis()),
  }));
  const pool = new pg.Pool({ ...servers.postgres.config, max: 8 }).on('error', () => {});
  let follower: Child | undefined;
  try {
    const count = Math.max(rows, (WARM_UP_SECONDS + seconds) * rate);
    await pool.query('CREATE TABLE items (id int PRIMARY KEY, price int)');
    await pool.query('INSERT INTO items SELECT generate_series(0, $1 - 1), 0', [count]);
    const args = [servers.postgres.url, servers.redis.url];
    follower = startChild(new URL('change-feed.worker.ts', import.meta.url), { args });
    await follower.next(undefined, REPLY_TIMEOUT_MS);
    const latency = await measureLatency(pool, follower, rate, seconds);
    return { latency, hugeUpdate: await measureHugeUpdate(pool, follower, rows) };
  } finally {
    await follower?.kill();
    await pool.end();
    await servers.stop();
  }
}

if (process.argv[1] && import.meta.url === pathToFileURL(process.argv[1]).href) {
  const text = { type: 'string' } as const;
  const { values } = parseArgs({ options: { seconds: text, rate: text, rows: text } });
  const options = Object.fromEntries(Object.entries(values).map(([name, value]) => [name, Number(value)]));
  console.log(await benchChangeFeed(options));
}
