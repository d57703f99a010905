// Makes, replaces, watches and drops a feed's publication and permanent slot.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { sqlStateOf } from '../stores/postgres/pool.ts';
import { SURVEY_REQUEST } from './backlog.ts';
import {
  type Publication,
  quote,
  type Relation,
  readPublication,
  readServer,
  readSlots,
  type Slot,
} from './catalog.ts';
import { OBJECT_IN_USE } from './connection.ts';
import type { Control } from './control.ts';
import { type Coverage, formatCoverage, obstructed, parseCoverage, unpublished } from './coverage.ts';
import { parseLsn } from './positions.ts';
import { refusal, relationProblem } from './refusals.ts';

const POLL_MS = 15;
const DROP_WAIT_MS = 2000;
/** Without it, PostgreSQL 18 refuses to update or delete a row whose identity has a generated column. */
const SEND_GENERATED = '(publish_generated_columns = stored)';

const only = (tables: readonly string[]): string => tables.map((table) => `ONLY ${table}`).join(', ');

const temporaryPrefix = (name: string, layout: string): string => `${name}_${layout.slice(0, 8)}_`;

export function temporarySlotName(name: string, layout: string): string {
  return temporaryPrefix(name, layout) + randomBytes(3).toString('hex').slice(1);
}

export async function readPermanentSlot(control: Control): Promise<Slot | undefined> {
  return (await readSlots(control)).find((slot) => slot.name === control.name);
}

/** Tells other processes, for as long as `control` lasts, that this feed and this layout are in use. */
export async function announcePresence(control: Control, layout: string): Promise<void> {
  await control.lock('advisory_lock_shared', 'present');
  await control.lock('advisory_lock_shared', `present ${layout}`);
}

/** Adds what is missing, and removes nothing: another deployment may need it. */
export function publish(control: Control, relations: readonly Relation[]): Promise<void> {
  return control.exclusively(async () => {
    const publication = await readPublication(control);
    const missing = unpublished(relations, publication);
    if (missing.length === 0) return;
    const problem = relations.map(relationProblem).find(Boolean);
    if (problem) throw problem;
    const [name, tables] = [quote(control.name), only(missing)];
    if (publication) {
      await control.run(`ALTER PUBLICATION ${name} ADD TABLE ${tables}`);
      return;
    }
    const options = (await readServer(control)).sendsGenerated ? `WITH ${SEND_GENERATED}` : '';
    await control.run(`CREATE PUBLICATION ${name} FOR TABLE ${tables} ${options}`);
  });
}

/**
 * Gives the publication that was `found`, altered if it could block the application's writes. Either alteration
 * changes its membership, so no slot is trusted across it.
 */
export async function mendPublication(
  control: Control,
  relations: readonly Relation[],
  found: Publication,
): Promise<Publication | undefined> {
  if (!found.withholdsGenerated && obstructed(relations, found).length === 0) return found;
  return control.exclusively(async () => {
    // Another process may have mended it meanwhile.
    const publication = await readPublication(control);
    if (!publication) return undefined;
    const alter = `ALTER PUBLICATION ${quote(control.name)}`;
    const leaving = obstructed(relations, publication);
    if (publication.withholdsGenerated) await control.run(`${alter} SET ${SEND_GENERATED}`);
    if (leaving.length > 0) await control.run(`${alter} DROP TABLE ${only(leaving)}`);
    return readPublication(control);
  });
}

export async function record(control: Control, coverage: Coverage): Promise<void> {
  const text = `SELECT format('COMMENT ON PUBLICATION %I IS %L', $1::text, $2::text)`;
  await control.run((await control.run(text, control.name, formatCoverage(coverage))) as string);
}

/** Gives `false` if the slot is still in use. */
export async function dropPermanentSlot(control: Control): Promise<boolean> {
  const slot = await readPermanentSlot(control);
  if (slot && !slot.fits) throw foreignSlot(control.name);
  try {
    if (slot) await control.run('SELECT pg_drop_replication_slot($1)', slot.name);
    return true;
  } catch (error) {
    if (sqlStateOf(error) === OBJECT_IN_USE) return false;
    throw error;
  }
}

export function foreignSlot(name: string): Error {
  const fix = `Choose another name or, if nothing uses it, run: SELECT pg_drop_replication_slot('${name}')`;
  return refusal(`A replication slot named ${name} exists, and no feed on this database claims it. ${fix}`);
}

/**
 * Makes the permanent slot a copy of a temporary one whose caches have been cleared, unless a running
 * deployment with another layout has it. A crash between any two steps leaves no permanent slot.
 */
export function promote(control: Control, temporary: string, coverage: Coverage): Promise<boolean> {
  return control.exclusively(async () => {
    const owner = parseCoverage((await readPublication(control))?.comment)?.layout ?? coverage.layout;
    const isRival = owner !== coverage.layout;
    if (isRival && !(await control.lock('try_advisory_lock', `present ${owner}`))) return false;
    try {
      if (!(await dropPermanentSlot(control))) return false;
      await record(control, coverage);
      await control.run('SELECT pg_copy_logical_replication_slot($1, $2, false)', temporary, control.name);
      return true;
    } finally {
      if (isRival) await control.lock('advisory_unlock', `present ${owner}`);
    }
  });
}

/** The slot through which this layout's caches are kept current, if there is one yet. */
export async function servingSlot(control: Control, layout: string): Promise<Slot | undefined> {
  // While this process is present, no other layout can take the slot that the comment gives to this one.
  const isOwner = parseCoverage((await readPublication(control))?.comment)?.layout === layout;
  const prefix = temporaryPrefix(control.name, layout);
  return (await readSlots(control))
    .filter((slot) => (slot.temporary ? slot.name.startsWith(prefix) : isOwner))
    .filter((slot) => slot.confirmed !== null && !slot.lost)
    .sort((a, b) => Number(b.temporary) - Number(a.temporary) || (a.lagBytes ?? 0) - (b.lagBytes ?? 0))[0];
}

/**
 * Makes followers read the catalogue before they acknowledge any later mark. The mark cannot ask this itself:
 * it is sent at its commit, and a heartbeat may pass its position before that.
 */
export async function requestSurvey(control: Control): Promise<void> {
  await control.run(`SELECT pg_logical_emit_message(false, $1, '')`, SURVEY_REQUEST);
}

/** Writes a mark in the log and waits until the follower, in whichever process, has acknowledged it. */
export async function catchUp(control: Control, layout: string, signal: AbortSignal): Promise<void> {
  let mark: { readonly slot: string; readonly position: bigint } | undefined;
  for (;;) {
    const slot = await servingSlot(control, layout);
    if (slot && slot.name !== mark?.slot) {
      // A slot that is younger than the mark starts beyond it, before it has cleared anything.
      const position = await control.run(`SELECT pg_logical_emit_message(true, 'leasekit', '')`);
      mark = { slot: slot.name, position: parseLsn(position as string) };
    } else if (slot && mark && parseLsn(slot.confirmed as string) >= mark.position) {
      return;
    }
    await sleep(POLL_MS, undefined, { signal });
  }
}

export async function dropFeed(control: Control): Promise<void> {
  // The server needs a moment to notice a feed that has just stopped.
  const deadline = performance.now() + DROP_WAIT_MS;
  while (!((await control.lock('try_advisory_lock', 'present')) && (await dropPermanentSlot(control)))) {
    if (performance.now() > deadline) {
      throw refusal(`The change feed ${control.name} is still running. Stop it in every process first.`);
    }
    await sleep(POLL_MS);
  }
  await control.run(`DROP PUBLICATION IF EXISTS ${quote(control.name)}`);
}
