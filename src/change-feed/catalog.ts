// Reads what the database says about the server, the tables, the publication and the slots.
import type { Control } from './control.ts';

export interface Server {
  readonly walLevel: string;
  readonly isStandby: boolean;
  readonly standbyNames: string;
  /** From PostgreSQL 18, a publication can send stored generated columns. */
  readonly sendsGenerated: boolean;
}

export interface Column {
  readonly name: string;
  readonly type: number;
  /** The type that a query reports: for a domain, the one beneath it. */
  readonly baseType: number;
  /** `pg_type.typcategory`. */
  readonly category: string;
  /** It is generated, and the log leaves it out. */
  readonly omitted: boolean;
  /** It is generated each time it is read. */
  readonly virtual: boolean;
  /** The log gives its old value. */
  readonly carried: boolean;
}

/** A followed table, or one of its partitions or children. */
export interface Relation {
  /** The name that the user gave to the followed table. */
  readonly table: string;
  readonly oid: number;
  readonly sqlName: string;
  /** `pg_class.relkind`: `r` holds rows, `p` is partitioned. */
  readonly kind: string;
  readonly logged: boolean;
  readonly hasFullIdentity: boolean;
  /** It must be listed in the publication itself; a partition is covered by its parent. */
  readonly listable: boolean;
  readonly columns: readonly Column[];
  /** Changes when a column is added, dropped, renamed or rewritten, an enum is altered or a partition rewritten. */
  readonly revision: string;
}

export interface Publication {
  /** Changes when the publication is altered or made anew, or a standby is promoted, but not when a table is added. */
  readonly revision: string;
  /** It sends every kind of change, under the name of the partition. */
  readonly complete: boolean;
  /** It could send stored generated columns, and does not. */
  readonly withholdsGenerated: boolean;
  readonly comment: string | null;
  readonly entries: readonly { readonly id: number; readonly oid: number; readonly filtered: boolean }[];
  /** Every relation whose changes it sends. */
  readonly oids: readonly number[];
}

export interface Slot {
  readonly name: string;
  readonly temporary: boolean;
  /** It decodes this database with pgoutput. */
  readonly fits: boolean;
  readonly lost: boolean;
  readonly active: boolean;
  /** `null` while it is being created. */
  readonly confirmed: string | null;
  readonly lagBytes: number | null;
  readonly retainedBytes: number | null;
}

const SENDS_GENERATED = `current_setting('server_version_num')::int >= 180000`;

export async function readServer(control: Control): Promise<Server> {
  const [server] = await control.rows<Server>(`
    SELECT current_setting('wal_level') AS "walLevel", pg_is_in_recovery() AS "isStandby",
      current_setting('synchronous_standby_names') AS "standbyNames", ${SENDS_GENERATED} AS "sendsGenerated"`);
  return server as Server;
}

export const quote = (name: string): string => `"${name.replaceAll('"', '""')}"`;

/** What a table's name may mean, as quoted SQL: first exactly as it is spelt, then as SQL would fold it. */
export function spellings(table: string): string[] {
  const match = /^(?:("(?:[^"]|"")+"|[^."]+)\.)?("(?:[^"]|"")+"|[^."]+)$/.exec(table);
  const parts = match?.slice(1).filter((part) => part !== undefined) ?? [];
  const spell = (fold: (part: string) => string): string =>
    parts.map((part) => (part.startsWith('"') ? part : quote(fold(part)))).join('.');
  return [spell(String), spell((part) => part.toLowerCase()), quote(table)].filter((name) => name !== '');
}

const BASE_TYPE = `
  WITH RECURSIVE chain AS (
    SELECT t.oid, t.typbasetype AS base
    UNION ALL SELECT base, (SELECT typbasetype FROM pg_type WHERE oid = base) FROM chain WHERE base <> 0)
  SELECT oid FROM chain WHERE base = 0`;

// Renaming a label changes every row that has it, also inside a domain or an array.
const ENUM_LABELS = `
  WITH RECURSIVE used AS (
    SELECT atttypid AS oid FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
    UNION SELECT (SELECT greatest(typbasetype, typelem) FROM pg_type WHERE oid = used.oid) FROM used)
  SELECT json_agg(enumlabel ORDER BY e.oid) FROM used JOIN pg_enum e ON enumtypid = used.oid`;

// Only a relation that is not listed can be set UNLOGGED. Once it is logged again, a new file is the only trace.
const PARTITION_FILE = 'CASE WHEN relispartition AND NOT root THEN relfilenode END';

// Another session's temporary child table is left out, as it is from the application's queries.
// Columns are looked up by tree.oid: by c.oid, the planner may describe every relation in the database.
const RELATIONS = `
  WITH RECURSIVE tree AS (
    SELECT key AS "table", true AS root, (
      SELECT to_regclass(name)::oid FROM json_array_elements_text(value) WITH ORDINALITY AS each (name, rank)
      WHERE to_regclass(name) IS NOT NULL ORDER BY rank LIMIT 1) AS oid
    FROM json_each($1)
    UNION SELECT "table", false, inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid)
  SELECT "table", c.oid::int8, format('%I.%I', nspname, relname) AS "sqlName", relkind AS kind,
    relpersistence = 'p' AS logged, relreplident = 'f' AS "hasFullIdentity",
    root OR NOT relispartition AS listable, columns,
    md5(concat_ws(' / ', versions, (${ENUM_LABELS}), ${PARTITION_FILE})) AS revision
  FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
  LEFT JOIN pg_index i ON indrelid = c.oid AND indisvalid AND indimmediate
    AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END,
  LATERAL (
    SELECT string_agg(a.xmin::text, ' ' ORDER BY attnum) AS versions,
      coalesce(json_agg(json_build_object(
        'name', attname, 'type', atttypid::int8,
        'baseType', CASE typtype WHEN 'd' THEN (${BASE_TYPE}) ELSE atttypid END::int8,
        'category', typcategory, 'omitted', NOT sent, 'virtual', attgenerated = 'v',
        'carried', sent AND (relreplident = 'f'
          OR coalesce(attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]), false))
      ) ORDER BY attnum), '[]') AS columns
    FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid,
      LATERAL (SELECT attgenerated = '' OR (attgenerated = 's' AND ${SENDS_GENERATED}) AS sent) log
    WHERE attrelid = tree.oid AND attnum > 0 AND NOT attisdropped) attributes
  WHERE root OR relpersistence <> 't'
  ORDER BY "table", root DESC, c.oid`;

/** Each table comes before its partitions. A table that does not exist is left out. */
export function readRelations(control: Control, tables: readonly string[]): Promise<Relation[]> {
  return control.rows(RELATIONS, JSON.stringify(Object.fromEntries(tables.map((t) => [t, spellings(t)]))));
}

// A promotion starts a new timeline. It may undo commits without a word in the log, and yet keep the slot.
const TIMELINE = 'left(pg_walfile_name(pg_current_wal_lsn()), 8)';

// What PostgreSQL 14 has no column for is read through JSON.
const PUBLICATION = `
  SELECT concat_ws(' ', p.oid, p.xmin, ${TIMELINE}) AS revision, obj_description(p.oid, 'pg_publication') AS comment,
    pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot AND NOT puballtables AS complete,
    coalesce(to_json(p) ->> 'pubgencols' = 'n', false) AS "withholdsGenerated",
    ARRAY(
      SELECT json_build_object('id', r.oid::int8, 'oid', prrelid::int8,
        'filtered', coalesce(to_json(r) ->> 'prqual', to_json(r) ->> 'prattrs') IS NOT NULL)
      FROM pg_publication_rel r WHERE prpubid = p.oid ORDER BY r.oid) AS entries,
    ARRAY(
      WITH RECURSIVE tree AS (
        SELECT prrelid AS oid FROM pg_publication_rel WHERE prpubid = p.oid
        UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid)
      SELECT oid::int8 FROM tree) AS oids
  FROM pg_publication p WHERE pubname = $1`;

export async function readPublication(control: Control): Promise<Publication | undefined> {
  return (await control.rows<Publication>(PUBLICATION, control.name))[0];
}

/** The feed's permanent slot, and any slot whose name starts like its temporary ones. */
export function readSlots(control: Control): Promise<Slot[]> {
  return control.rows(
    `SELECT slot_name AS name, temporary, active, confirmed_flush_lsn AS confirmed,
      coalesce(database = current_database() AND plugin = 'pgoutput', false) AS fits,
      coalesce(wal_status = 'lost', false) AS lost,
      pg_current_wal_lsn() - confirmed_flush_lsn AS "lagBytes",
      pg_current_wal_lsn() - restart_lsn AS "retainedBytes"
    FROM pg_replication_slots WHERE slot_name = $1 OR (temporary AND starts_with(slot_name, $1 || '_'))`,
    control.name,
  );
}
