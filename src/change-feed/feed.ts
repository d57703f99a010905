import { setTimeout as sleep } from 'node:timers/promises';
import { abortable, onAbort } from '../common/abort.ts';
import { checkInteger, checkOptionNames } from '../common/checks.ts';
import { outsideRequests } from '../common/outside-requests.ts';
import { Reporter } from '../common/reporter.ts';
import { systemRuntime } from '../common/runtime.ts';
import { ClosedError, FeedError, type LeaseKitError, OptionError } from '../errors.ts';
import { sqlStateOf } from '../stores/postgres/pool.ts';
import { readServer } from './catalog.ts';
import { explain, OBJECT_IN_USE } from './connection.ts';
import { Control } from './control.ts';
import { Follower } from './follower.ts';
import { type Layout, settleLayout } from './layout.ts';
import {
  checkAddress,
  checkSettings,
  DEFAULT_TAKEOVER_MS,
  type FeedAddress,
  type FeedOptions,
  type Settings,
} from './options.ts';
import { loadDecoder } from './peers.ts';
import { checkServer } from './refusals.ts';
import { announcePresence, catchUp, dropFeed, requestSurvey, servingSlot } from './slots.ts';
import { Stream } from './stream.ts';
import type { ChangeFeed, FeedStatus } from './types.ts';

const CAMPAIGN_EVERY_MS = 200;
/** Longer than a campaign's pause, so that another process gets its turn first. */
const FIRST_RETRY_MS = 300;
const LONGEST_RETRY_MS = 2000;
const RECONNECT_POLL_MS = 50;

/**
 * Invalidates caches from PostgreSQL's log. Every process may call it: one follows, and the others stand by.
 *
 * Once it resolves, the caches hold nothing older than the call, and each later commit is invalidated shortly
 * after it becomes visible, whatever crashes. It rejects, leaving nothing running, if the set-up is refused,
 * the database cannot be reached or `waitMs` passes. Later failures go to `onError` and are retried.
 */
export async function followChanges(options: FeedOptions): Promise<ChangeFeed> {
  const settings = checkSettings(options);
  await loadDecoder();
  return Feed.start(settings, new Reporter(options.onError, systemRuntime));
}

/** Drops a feed's slot and publication, if they exist. Rejects while any process runs the feed. */
export async function dropChangeFeed(options: FeedAddress): Promise<void> {
  const address = checkAddress(options);
  const life = new AbortController();
  try {
    await dropFeed(await Control.open(address, DEFAULT_TAKEOVER_MS, life));
  } catch (error) {
    throw explain(address.name, error);
  } finally {
    life.abort();
  }
}

interface Session {
  readonly control: Control;
  readonly layout: Layout;
  follower?: Follower;
}

/** Keeps one process connected and campaigning, until it is stopped. */
class Feed implements ChangeFeed {
  readonly #settings: Settings;
  readonly #reporter: Reporter;
  readonly #life = new AbortController();
  readonly #ended: Promise<void>;
  #layout: Layout | undefined;
  #session: Session | undefined;
  #hasStarted = false;
  #lastFailure: { readonly error: LeaseKitError; readonly at: number } | undefined;

  private constructor(settings: Settings, reporter: Reporter) {
    this.#settings = settings;
    this.#reporter = reporter;
    this.#ended = outsideRequests(() => this.#run());
  }

  static async start(settings: Settings, reporter: Reporter): Promise<Feed> {
    const feed = new Feed(settings, reporter);
    try {
      await feed.caughtUp();
    } catch (error) {
      await feed.stop();
      throw error;
    }
    feed.#hasStarted = true;
    return feed;
  }

  async caughtUp(options: { waitMs?: number } = {}): Promise<void> {
    checkOptionNames(options, ['waitMs']);
    const waitMs = checkInteger('waitMs', options.waitMs ?? this.#settings.waitMs, 1);
    this.#life.signal.throwIfAborted();
    const began = performance.now();
    const waiting = new AbortController();
    const { signal } = waiting;
    const timer = setTimeout(() => waiting.abort(this.#timeout(waitMs, began)), waitMs);
    const stopListening = onAbort(this.#life.signal, () => waiting.abort(this.#life.signal.reason));
    try {
      for (;;) {
        const session = this.#session;
        try {
          if (session) return await abortable(catchUp(session.control, session.layout.id, signal), signal);
        } catch (error) {
          if (!signal.aborted && !session?.control.signal.aborted) throw explain(this.#settings.name, error);
        }
        await sleep(RECONNECT_POLL_MS, undefined, { signal }).catch(() => signal.throwIfAborted());
      }
    } finally {
      clearTimeout(timer);
      stopListening();
    }
  }

  async status(): Promise<FeedStatus> {
    const session = this.#session;
    try {
      if (session) return await statusOf(session);
    } catch (error) {
      if (!session?.control.signal.aborted) throw explain(this.#settings.name, error);
    }
    return { role: this.#life.signal.aborted ? 'stopped' : 'connecting' };
  }

  stop(): Promise<void> {
    this.#life.abort(new ClosedError('change feed'));
    return this.#ended;
  }

  async #run(): Promise<void> {
    const { signal } = this.#life;
    for (let waitMs = FIRST_RETRY_MS; !signal.aborted; waitMs = Math.min(2 * waitMs, LONGEST_RETRY_MS)) {
      const began = performance.now();
      const life = new AbortController();
      const stopListening = onAbort(signal, () => life.abort(signal.reason));
      await this.#serve(life).catch((error) => this.#fail(life.signal.aborted ? life.signal.reason : error));
      this.#session = undefined;
      stopListening();
      life.abort();
      if (performance.now() - began > LONGEST_RETRY_MS) waitMs = FIRST_RETRY_MS;
      await sleep(waitMs, undefined, { signal }).catch(() => {});
    }
  }

  /** Lasts as long as one connection does, and ends only by throwing. */
  async #serve(life: AbortController): Promise<never> {
    const settings = this.#settings;
    const { signal } = life;
    const control = await Control.open(settings, settings.takeoverMs, life);
    checkServer(await readServer(control));
    this.#layout ??= await rehearseFollowing(settings, control);
    const layout = this.#layout;
    await announcePresence(control, layout.id);
    // A start also waits for migrations, of which the log says nothing.
    if (!this.#hasStarted) await requestSurvey(control);
    const session: Session = { control, layout };
    this.#session = session;
    while (!(await control.lock('try_advisory_lock', `follower ${layout.id}`))) {
      await sleep(CAMPAIGN_EVERY_MS, undefined, { signal });
    }
    const report = (error: unknown): void => this.#report(explain(settings.name, error));
    const patientUntil = performance.now() + settings.takeoverMs;
    for (;;) {
      session.follower = new Follower({ settings, layout, control, report });
      await session.follower.run().catch((error) => {
        // The last follower's replication connection may outlive its lock.
        if (sqlStateOf(error) !== OBJECT_IN_USE || performance.now() > patientUntil) throw error;
        return sleep(CAMPAIGN_EVERY_MS, undefined, { signal });
      });
    }
  }

  #fail(failure: unknown): void {
    if (this.#life.signal.aborted) return;
    const error = explain(this.#settings.name, failure);
    const isRefusal = error.code === 'FEED_REFUSED' || error instanceof OptionError;
    // Nothing can be done for a cache that has been closed.
    const isFinal = error instanceof ClosedError || (!this.#hasStarted && (isRefusal || !this.#layout));
    if (this.#hasStarted || !isFinal) this.#report(error);
    if (isFinal) this.#life.abort(error);
  }

  #report(error: LeaseKitError): void {
    this.#lastFailure = { error, at: performance.now() };
    this.#reporter.report(error);
  }

  #timeout(waitMs: number, began: number): FeedError {
    const cause = this.#lastFailure && this.#lastFailure.at >= began ? this.#lastFailure.error : undefined;
    const why = cause?.message ?? 'It has a backlog, or is waiting for an open transaction to end.';
    const message = `The change feed ${this.#settings.name} did not catch up in ${waitMs} ms. ${why}`;
    return new FeedError('FEED_TIMEOUT', message, { option: 'waitMs', cause });
  }
}

/** Opens a replication connection too, so that a process that stands by learns now if it could not follow. */
async function rehearseFollowing(settings: Settings, control: Control): Promise<Layout> {
  const life = new AbortController();
  const stopListening = onAbort(control.signal, () => life.abort(control.signal.reason));
  try {
    const stream = await Stream.open(settings, life);
    return await settleLayout(settings, control, (type) => stream.parserOf(type));
  } finally {
    stopListening();
    life.abort();
  }
}

async function statusOf({ control, layout, follower }: Session): Promise<FeedStatus> {
  const slot = await servingSlot(control, layout.id);
  const figures = slot && {
    slot: slot.name,
    followed: slot.active,
    lagBytes: Math.max(0, slot.lagBytes ?? 0),
    retainedBytes: Math.max(0, slot.retainedBytes ?? 0),
  };
  if (!follower) return { role: 'standing-by', ...figures };
  const now = Number(await control.run('SELECT extract(epoch FROM clock_timestamp()) * 1000'));
  const lagMs = Math.max(0, Math.round(now - (follower.behindSince ?? now)));
  return { role: 'following', ...figures, lagMs };
}
