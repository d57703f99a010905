import { onAbort } from '../common/abort.ts';
import { FeedError } from '../errors.ts';
import { Backlog, type Batch } from './backlog.ts';
import { type Relation, readPublication, readRelations } from './catalog.ts';
import { isUntranslatable } from './connection.ts';
import type { Control } from './control.ts';
import {
  type Coverage,
  canResume,
  coverageOf,
  parseCoverage,
  redefined,
  routesOf,
  touchedBy,
  unpublished,
} from './coverage.ts';
import { invalidate } from './invalidator.ts';
import type { Layout } from './layout.ts';
import type { Settings, Target } from './options.ts';
import { checkPublication, checkTablesExist, relationProblem } from './refusals.ts';
import {
  dropPermanentSlot,
  mendPublication,
  promote,
  publish,
  readPermanentSlot,
  record,
  temporarySlotName,
} from './slots.ts';
import { Stream } from './stream.ts';

const SURVEY_EVERY_MS = 1000;

export interface Post {
  readonly settings: Settings;
  readonly layout: Layout;
  readonly control: Control;
  readonly report: (error: unknown) => void;
}

interface Survey {
  readonly relations: readonly Relation[];
  /** `undefined` if the publication lacks one of the tables. */
  readonly coverage: Coverage | undefined;
  readonly recorded: Coverage | undefined;
}

/** Follows one slot over one replication connection, for the process that holds its layout's lock. */
export class Follower {
  readonly #post: Post;
  readonly #life = new AbortController();
  readonly #backlog = new Backlog(new Map());
  /** Set while the slot is a temporary one. */
  #temporary: string | undefined;
  #baseTypes: ReadonlyMap<number, number> = new Map();
  #applying: Batch | undefined;
  #wake: (() => void) | undefined;

  constructor(post: Post) {
    this.#post = post;
  }

  /** When the oldest transaction that has arrived and is not yet invalidated committed. */
  get behindSince(): number | undefined {
    return this.#applying?.committedAt ?? this.#backlog.committedAt;
  }

  /** Resolves when a new follower should look at the slots again, and rejects on a failure. */
  async run(): Promise<void> {
    const { control } = this.#post;
    const { signal } = control;
    const life = this.#life;
    const stopListening = onAbort(signal, () => life.abort(signal.reason));
    onAbort(life.signal, () => this.#wake?.());
    try {
      signal.throwIfAborted();
      await this.#follow();
    } catch (error) {
      // Each new stream would end at the same row. Without the slot, the next follower clears and goes on.
      if (isUntranslatable(life.signal.reason) && !this.#temporary) {
        await control.exclusively(() => dropPermanentSlot(control));
      }
      throw life.signal.aborted ? life.signal.reason : error;
    } finally {
      stopListening();
      life.abort();
    }
  }

  async #follow(): Promise<void> {
    const { settings, control, layout, report } = this.#post;
    const { relations, coverage, recorded } = await this.#survey();
    if (!coverage) return publish(control, relations);
    const stream = await Stream.open(settings, this.#life);
    if (recorded && canResume(await readPermanentSlot(control), recorded, coverage)) {
      await this.#listen(stream, settings.name);
      return this.#drain(stream, recorded);
    }
    if (recorded?.layout === layout.id) {
      const message = `The slot ${settings.name} is gone or has missed changes, so its caches are being cleared.`;
      report(new FeedError('FEED_SLOT_LOST', message));
    }
    this.#temporary = temporarySlotName(settings.name, layout.id);
    await stream.createTemporarySlot(this.#temporary);
    await this.#listen(stream, this.#temporary);
    // A commit from just before the slot's start is not in the stream, and may not be visible yet.
    await control.untilWritersEnd(this.#life.signal);
    await this.#invalidate(new Map(), settings.targets);
    return this.#drain(stream, coverage);
  }

  /** Reads the catalogue, and routes later changes by it. */
  async #survey(): Promise<Survey> {
    const { settings, control, layout } = this.#post;
    const { targets } = settings;
    const relations = await readRelations(
      control,
      targets.map(({ table }) => table),
    );
    const found = await readPublication(control);
    if (found) checkPublication(settings.name, found, relations);
    const publication = found && (await mendPublication(control, relations, found));
    checkTablesExist(targets, relations);
    const columns = relations.flatMap((relation) => relation.columns);
    this.#baseTypes = new Map(columns.map(({ type, baseType }) => [type, baseType]));
    this.#backlog.routes = routesOf(targets, relations, publication?.oids ?? []);
    const isPublished = publication && unpublished(relations, publication).length === 0;
    const coverage = isPublished ? coverageOf(layout.id, relations, publication) : undefined;
    return { relations, coverage, recorded: parseCoverage(publication?.comment) };
  }

  #listen(stream: Stream, slot: string): Promise<void> {
    const backlog = this.#backlog;
    return stream.start(slot, {
      baseTypeOf: (type) => this.#baseTypes.get(type),
      accept: (message, doubt) => {
        backlog.accept(message, doubt);
        if (backlog.isFull) stream.pause();
        this.#wake?.();
      },
      heartbeat: (position) => {
        backlog.heartbeat(position);
        this.#wake?.();
      },
    });
  }

  /** Applies batch after batch. The caches are current for `known`, as far as the slot is acknowledged. */
  async #drain(stream: Stream, known: Coverage): Promise<void> {
    const { signal } = this.#life;
    let surveyAt = 0;
    for (;;) {
      signal.throwIfAborted();
      if (this.#backlog.isEmpty) await this.#rest(surveyAt - performance.now());
      const batch = this.#backlog.take();
      this.#applying = batch;
      stream.resume();
      for (const problem of batch.problems) this.#post.report(problem);
      await this.#post.control.untilVisible(batch.xids, signal);
      await this.#invalidate(batch.names, batch.resets);
      if (batch.wantsSurvey || batch.strangers.size > 0 || performance.now() >= surveyAt) {
        const next = await this.#review(known, batch.strangers);
        if (!next) return;
        known = next;
        surveyAt = performance.now() + SURVEY_EVERY_MS;
      }
      this.#applying = undefined;
      if (batch.position !== undefined) stream.acknowledge(batch.position);
    }
  }

  /** Handles what the log does not tell. Gives the new coverage, or nothing if this slot has had its day. */
  async #review(known: Coverage, strangers: ReadonlySet<number>): Promise<Coverage | undefined> {
    const { settings, control, layout, report } = this.#post;
    const { relations, coverage } = await this.#survey();
    if (coverage?.membership !== known.membership) return undefined;
    const changed = redefined(settings.targets, known, coverage);
    const partitioned = settings.targets.filter(({ table }) =>
      relations.some((relation) => relation.table === table && relation.kind === 'p'),
    );
    await this.#invalidate(new Map(), [
      ...changed,
      ...touchedBy(strangers, this.#backlog.routes, partitioned),
    ]);
    if (changed.length > 0) {
      for (const problem of relations.map(relationProblem)) if (problem) report(problem);
      if (!this.#temporary) await record(control, coverage);
    }
    if (this.#temporary && layout.isShared && (await promote(control, this.#temporary, coverage)))
      return undefined;
    return coverage;
  }

  #invalidate(names: Batch['names'], resets: Iterable<Target>): Promise<void> {
    const { settings, report } = this.#post;
    const patience = { limitMs: settings.takeoverMs, signal: this.#life.signal, onFailure: report };
    return invalidate(names, resets, patience);
  }

  /** Waits until something arrives, for `ms` at most. */
  #rest(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.#wake?.(), Math.max(0, ms));
      this.#wake = () => {
        this.#wake = undefined;
        clearTimeout(timer);
        resolve();
      };
    });
  }
}
