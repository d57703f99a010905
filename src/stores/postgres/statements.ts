import { ABSENT, UNGUARDED } from '../../store/contract.ts';

/**
 * The first column of an answer. The others are the stamp, the time of writing and the present time (both
 * in µs), and the data.
 */
export const Verdict = {
  /** The columns show what the name held, and nothing was written. */
  seen: 's',
  wrote: 'w',
  /** The swap matched in the statement's snapshot, but the row had changed by the time it was locked. */
  lost: 'l',
  /** The row has expired in the snapshot, but a write that came just in time may still be committing. */
  lapsed: 'x',
} as const;

/** In a stamp, starts the part that marks an inherited record. */
export const INHERITED_MARK = '@';
export const NAMES_PER_SCAN_PAGE = 1000;
export const ROWS_PER_CLEAN_UP = 5000;

const FORMAT = 1;

/** A standby's rows may be old. */
export const ON_STANDBY = 'leasekit on a standby';
/** A hidden row looks absent, so its invalidation would succeed and change nothing. */
export const ROWS_HIDDEN = 'leasekit under row-level security';
/** A plan keeps its table, even when another of that name has come to stand before it on the search path. */
export const TABLE_SHADOWED = 'leasekit on a shadowed table';
const ROW_SECURITY = "row_security_active('leasekit_records'::regclass)";
/** In each case the cast fails with that text, even if no row is found. */
const SEES_TRUE_ROWS = `(SELECT (CASE WHEN pg_is_in_recovery() THEN '${ON_STANDBY}'
  WHEN to_regclass('leasekit_records') <> 'leasekit_records'::regclass THEN '${TABLE_SHADOWED}'
  WHEN ${ROW_SECURITY} THEN '${ROWS_HIDDEN}' ELSE 'true' END)::boolean)`;
const NO_POLICY = `NOT EXISTS (SELECT FROM pg_policy, unnest(polroles) AS grantee
  WHERE polrelid = 'leasekit_records'::regclass AND polpermissive AND polcmd IN ('r', '*') AND polqual IS NOT NULL
    AND (grantee = 0 OR pg_has_role(grantee, 'USAGE')))`;

/** Lets a statement run under row-level security if a policy shows the role rows. It takes longer to plan. */
export function heedingPolicies(sql: string): string {
  return sql.replace(ROW_SECURITY, `${ROW_SECURITY} AND ${NO_POLICY}`);
}

const micros = (time: string): string => `(date_part('epoch', ${time}) * 1e6::float8)::bigint`;

// These describe the row `r`. A deleted record leaves a row without data until the clean-up takes it.
const isAlive = (now: string): string => `(r.data IS NOT NULL AND r.expires_at > ${now})`;
const STAMP = `CASE WHEN r.server_started_at = pg_postmaster_start_time() THEN r.stamp
  ELSE r.stamp || '${INHERITED_MARK}' || ${micros('pg_postmaster_start_time()')} END`;
const DATA = `CASE WHEN r.format = ${FORMAT} THEN r.data ELSE '' END`;
const matches = (expected: string, now: string): string => `CASE ${expected}
  WHEN '${ABSENT}' THEN NOT ${isAlive(now)}
  WHEN '${UNGUARDED}' THEN NOT (${isAlive(now)} AND r.guarded AND r.format = ${FORMAT})
  ELSE ${isAlive(now)} AND ${STAMP} = ${expected} END`;
const readVerdict = (now: string): string =>
  `CASE WHEN r.data IS NOT NULL AND r.expires_at <= ${now} THEN '${Verdict.lapsed}' ELSE '${Verdict.seen}' END`;

// A plan made for an empty table is still used when that has grown, so it must take the index at any size. The
// planner takes the one-item array for a hundred rows, and prefers the index to sorting them. BETWEEN keeps the
// order, which it would drop after `=`.
const rowNamed = (name: string): string => `LEFT JOIN LATERAL (
  SELECT leasekit_records.* FROM leasekit_records, json_array_elements('[0]')
  WHERE name BETWEEN ${name} AND ${name} AND data IS NOT NULL ORDER BY name LIMIT 1) r ON true`;

/** Takes an array of names, and answers in their order. */
export const READ: string = `
SELECT ${readVerdict('(SELECT clock_timestamp())')}, ${STAMP}, ${micros('r.written_at')}::text,
  (SELECT ${micros('clock_timestamp()')}::text), ${DATA}
FROM json_array_elements_text($1::json) WITH ORDINALITY AS wanted (name, place) ${rowNamed('wanted.name')}
WHERE ${SEES_TRUE_ROWS} ORDER BY wanted.place`;

/** The columns after `name` that `swap` writes. The clock is read as the row is written. */
const newColumns = (swap: string, stamp: string, data: string): string => `${FORMAT}, ${stamp}, ${data},
  ${swap} -> 'guarded' = 'true', pg_postmaster_start_time(), clock_timestamp(),
  clock_timestamp() + (${swap} ->> 'ttlMs')::float8 * interval '1 millisecond'`;
const COLUMNS = 'format, stamp, data, guarded, server_started_at, written_at, expires_at';
const NEW_STAMP = 'gen_random_uuid()::text';
const CONFLICTING_SWAP = '((SELECT swaps FROM input) -> excluded.name)';

/**
 * Takes `{ [name]: { place, expected, data, ttlMs, guarded } }`, and answers in the order of `place`.
 *
 * Every change is one step of one upsert in the order of the names, so batches cannot deadlock. The upsert
 * checks the match again on the locked row. If the row has gone by then, a swap that named a stamp inserts
 * only an empty row. A swap that does not match in the snapshot is answered from it, and locks nothing.
 */
export const SWAP: string = `
WITH input AS MATERIALIZED (SELECT $1::jsonb AS swaps, clock_timestamp() AS now WHERE ${SEES_TRUE_ROWS}),
found AS MATERIALIZED (
  SELECT s.name, s.swap, s.swap ->> 'expected' IN ('${ABSENT}', '${UNGUARDED}') AS may_insert,
    r.data IS NOT NULL OR s.swap ->> 'data' IS NOT NULL AS changes,
    ${matches("s.swap ->> 'expected'", 'input.now')} AS matches,
    ${readVerdict('input.now')} AS verdict, ${STAMP} AS stamp, r.written_at, ${DATA} AS data
  FROM input CROSS JOIN jsonb_each(input.swaps) AS s (name, swap) ${rowNamed('s.name')}
),
written AS (
  INSERT INTO leasekit_records AS r (name, ${COLUMNS})
  SELECT name, ${newColumns(
    'swap',
    `CASE WHEN may_insert THEN ${NEW_STAMP} ELSE '' END`,
    "CASE WHEN may_insert THEN swap ->> 'data' END",
  )}
  FROM (SELECT name, swap, may_insert FROM found WHERE matches AND changes ORDER BY name COLLATE "C") AS ordered
  ON CONFLICT (name) DO UPDATE
  SET (${COLUMNS}) = (${newColumns(CONFLICTING_SWAP, NEW_STAMP, `${CONFLICTING_SWAP} ->> 'data'`)})
  WHERE ${matches(`(${CONFLICTING_SWAP} ->> 'expected')`, 'clock_timestamp()')}
  RETURNING r.name, r.stamp, r.written_at
)
SELECT
  CASE WHEN NOT f.matches THEN f.verdict WHEN w.stamp <> '' OR NOT f.changes THEN '${Verdict.wrote}'
    ELSE '${Verdict.lost}' END,
  coalesce(w.stamp, f.stamp), ${micros('coalesce(w.written_at, f.written_at)')}::text,
  ${micros('coalesce(w.written_at, (SELECT now FROM input))')}::text, CASE WHEN NOT f.matches THEN f.data END
FROM found f LEFT JOIN written w ON w.name = f.name
ORDER BY f.swap -> 'place'`;

/**
 * Takes the name to start from. Gives a page of the index: each name, and 'y' if it may hold a record.
 * The check stands apart, since the planner drops every condition on a table whose rows are all hidden.
 */
export const SCAN: string = `
(SELECT name, CASE WHEN data IS NOT NULL THEN 'y' END FROM leasekit_records
  WHERE name >= (SELECT $1::json #>> '{}') ORDER BY name LIMIT ${NAMES_PER_SCAN_PAGE})
UNION ALL SELECT NULL, NULL WHERE NOT ${SEES_TRUE_ROWS} ORDER BY name`;

/**
 * Takes the most rows to remove, and gives their count. Locking a row checks its expiry again, which spares
 * a new value. Rows stay for a second, so that a write that waited for one takes its time from after the wait.
 */
export const CLEAN_UP: string = `
WITH removed AS (
  DELETE FROM leasekit_records WHERE name = ANY (ARRAY(
    SELECT name FROM leasekit_records WHERE expires_at < now() - interval '1 second'
    ORDER BY expires_at LIMIT $1::text::int FOR UPDATE SKIP LOCKED
  )) RETURNING 1
)
SELECT count(*)::text FROM removed`;

/**
 * Gives a row for each statement on the table that may be one sent `stallMs` ago: it waits for a lock, or the
 * server has worked on it for half that time, as on a commit that no standby confirms. It takes no lock on the
 * table. `SET ROLE` and `track_activities = off` hide a statement's age, which then counts as old.
 */
export function heldUp(stallMs: number): string {
  return `
WITH locks AS MATERIALIZED (SELECT * FROM pg_locks)
SELECT DISTINCT pid FROM locks JOIN pg_stat_activity USING (pid)
WHERE relation = to_regclass('leasekit_records') AND datname = current_database() AND (
  pid IN (SELECT pid FROM locks WHERE NOT granted)
  OR usename = session_user AND mode IN ('AccessShareLock', 'RowExclusiveLock')
    AND wait_event_type IS DISTINCT FROM 'Client'
    AND coalesce(query_start < now() - ${stallMs / 2} * interval '1 millisecond', true))`;
}
