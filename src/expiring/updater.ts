import { LRUCache } from 'lru-cache';
import { Deferred } from '../common/deferred.ts';
import type { Reporter } from '../common/reporter.ts';
import { randomToken } from '../common/token.ts';
import { aboutKey, StoreError } from '../errors.ts';
import type { Seen } from '../store/contract.ts';
import { Gateway } from '../store/gateway.ts';
import { absolute } from '../store/moment.ts';
import { namespace, recordName } from '../store/names.ts';
import type { StoreSettings } from '../store/store-options.ts';
import { Guesses } from './guesses.ts';
import { type Terms, type Ticket, termsOf, verdictOn } from './receipts.ts';
import { DAMAGED, type Entry } from './record.ts';
import { damagedRecord, type Operation, type Outcome, plan, type View, type Write } from './rules.ts';
import { MISSES_BEFORE_CLAIMING, shouldLookForClaim, Turn } from './turns.ts';

const MAX_CALLS_WAITING_PER_KEY = 1_000_000;
const MAX_STRAYS = 10_000;
/** How long a change may keep losing to other writers, in multiples of `storeTimeoutMs`. */
const PATIENCE_IN_TIMEOUTS = 10;

/** The entry that an operation read, wrote or removed. */
export interface Answer {
  readonly payload: string;
  readonly leftMs: number;
}

type Call = Deferred<Answer | undefined>;

/** The calls on one key that have no answer yet, in the order in which they were made. */
interface Lane {
  readonly key: string;
  readonly name: string;
  readonly operations: Operation[];
  readonly calls: Call[];
  /** How many of them depend on the request that is under way. */
  involved: number;
  turn: Turn | undefined;
}

/** Carries out operations exactly once. All that wait on one key go to the store as one swap. */
export class Updater {
  readonly #terms: Terms;
  readonly #gateway: Gateway;
  readonly #guesses: Guesses;
  readonly #reporter: Reporter;
  readonly #recordSpace: string;
  readonly #turnSpace: string;
  readonly #patienceMs: number;
  readonly #lanes = new Map<string, Lane>();
  /** By name: until when, on the monotonic clock, a failed swap may still bring a record about. */
  readonly #strays = new LRUCache<string, number>({ maxSize: MAX_STRAYS, sizeCalculation: () => 1 });
  readonly #writer = randomToken();
  #serial = 0;
  #idle: Deferred<void> | undefined;

  constructor(settings: StoreSettings) {
    this.#terms = termsOf(settings.store);
    this.#gateway = new Gateway(settings);
    this.#guesses = new Guesses(settings.store, settings.runtime);
    this.#reporter = settings.reporter;
    this.#recordSpace = namespace(settings.prefix, 'x');
    this.#turnSpace = namespace(settings.prefix, 'xt');
    this.#patienceMs = PATIENCE_IN_TIMEOUTS * settings.storeTimeoutMs;
  }

  run(key: string, operation: Operation): Promise<Answer | undefined> {
    const lane = this.#lanes.get(key) ?? this.#openLane(key);
    if (lane.calls.length >= MAX_CALLS_WAITING_PER_KEY) {
      const message = `${MAX_CALLS_WAITING_PER_KEY} calls are already waiting for this key.`;
      return Promise.reject(new StoreError('STORE_CONTENDED', message, { key }));
    }
    const call: Call = new Deferred();
    lane.operations.push(operation);
    lane.calls.push(call);
    return call.promise;
  }

  /** Resolves once every call has its answer. */
  async close(): Promise<void> {
    if (this.#lanes.size > 0) {
      this.#idle ??= new Deferred();
      await this.#idle.promise;
    }
    await this.#gateway.drain();
    this.#gateway.close();
    this.#guesses.clear();
  }

  #openLane(key: string): Lane {
    const name = recordName(this.#recordSpace, key);
    const lane: Lane = { key, name, operations: [], calls: [], involved: 0, turn: undefined };
    this.#lanes.set(key, lane);
    this.#gateway.runtime.endOfTick(() => void this.#serve(lane));
    return lane;
  }

  async #serve(lane: Lane): Promise<void> {
    try {
      await this.#settle(lane);
    } catch (error) {
      const failure = aboutKey(error, lane.key);
      for (const call of takeInvolved(lane)) call.reject(failure);
    }
    if (lane.turn) await lane.turn.release().catch((error) => this.#reporter.report(error));
    lane.turn = undefined;
    // Callers that have just been answered get to join the next swap.
    if (lane.calls.length > 0) return this.#gateway.runtime.endOfTick(() => void this.#serve(lane));
    this.#lanes.delete(lane.key);
    if (this.#lanes.size === 0) this.#idle?.resolve();
  }

  /** Answers at least the calls that are waiting now, or throws. */
  async #settle(lane: Lane): Promise<void> {
    const { runtime, store } = this.#gateway;
    const giveUpAt = runtime.monotonic() + this.#patienceMs;
    lane.involved = lane.calls.length;
    const guess = this.#guesses.about(lane.name);
    let view = guess ?? (await this.#read(lane));
    if (!store.local && shouldLookForClaim(view, runtime) && lane.operations.some(mayWrite)) {
      if (await this.#turnOf(lane).giveWay(giveUpAt)) view = await this.#read(lane);
    }
    for (let misses = 0; ; ) {
      const ticket = { writer: this.#writer, serial: ++this.#serial };
      const { outcomes, write } = plan(view, lane.operations, lane.key, ticket, this.#termsFor(lane));
      if (!write) {
        // With no swap to vouch for it, a view answers only the calls made before it was asked for.
        if (view !== guess) return answer(lane, outcomes, view.seen.now, view.seen.now);
        view = await this.#read(lane);
        continue;
      }
      lane.involved = lane.calls.length;
      const sentAt = runtime.monotonic();
      const { landedAt, after } = await this.#swap(lane, view, write, ticket);
      if (landedAt !== undefined) return answer(lane, outcomes, landedAt, after.seen.now);
      view = after;
      if (++misses % MISSES_BEFORE_CLAIMING !== 0) continue;
      if (runtime.monotonic() >= giveUpAt) {
        const message = `Other writers kept changing the record for ${this.#patienceMs} ms. This call did nothing.`;
        throw new StoreError('STORE_CONTENDED', message, { key: lane.key });
      }
      // In one process the winner must read again, so the losers go next without any claim or timer.
      if (store.local) continue;
      await this.#turnOf(lane).claim(after.seenAt - sentAt, giveUpAt);
      view = await this.#read(lane);
    }
  }

  /** A stray swap would otherwise still match after a delete that found nothing. */
  #termsFor({ name }: Lane): Terms {
    const until = this.#strays.peek(name);
    const mayStray = until !== undefined && this.#gateway.runtime.monotonic() < until;
    return mayStray ? { ...this.#terms, deletesBlindly: true } : this.#terms;
  }

  async #read(lane: Lane): Promise<View> {
    lane.involved = lane.calls.length;
    return this.#guesses.learn(lane.name, await this.#gateway.read(lane.name));
  }

  /** `landedAt` is `undefined` only if the swap is known to have had no effect. */
  async #swap(
    lane: Lane,
    view: View,
    write: Write,
    ticket: Ticket,
  ): Promise<{ landedAt?: number; after: View }> {
    const { runtime } = this.#gateway;
    const { name, key } = lane;
    const [sentAt, sentAtWall] = [runtime.monotonic(), runtime.wall()];
    let reply: Seen;
    try {
      reply = await this.#gateway.swap({ name, expected: view.seen.stamp, draft: write.draft });
    } catch (error) {
      if (lane.operations.some(mayCreate)) this.#strays.set(name, runtime.monotonic() + this.#terms.keepMs);
      throw error;
    }
    const after = this.#guesses.learn(name, reply);
    // The monotonic clock stands still while the machine sleeps.
    const elapsedMs = Math.max(after.seenAt - sentAt, runtime.wall() - sentAtWall);
    const attempt = { ticket, base: view.found, landBy: write.landBy, elapsedMs };
    const verdict = verdictOn(attempt, reply, after.found, this.#terms);
    if (verdict === 'missed') return { after };
    if (verdict === 'unknown') {
      const message = 'The record has changed too much to show whether this call took effect.';
      throw new StoreError('STORE_CONTENDED', message, { key });
    }
    if (view.found === DAMAGED) this.#reporter.report(damagedRecord(key));
    return { landedAt: verdict, after };
  }

  #turnOf(lane: Lane): Turn {
    lane.turn ??= new Turn(this.#gateway, recordName(this.#turnSpace, lane.key), this.#writer);
    return lane.turn;
  }
}

function mayWrite({ kind }: Operation): boolean {
  return kind !== 'get';
}

function mayCreate({ kind }: Operation): boolean {
  return kind === 'set' || kind === 'add' || kind === 'increment';
}

function takeInvolved(lane: Lane): Call[] {
  lane.operations.splice(0, lane.involved);
  return lane.calls.splice(0, lane.involved);
}

function answer(lane: Lane, outcomes: readonly Outcome[], landedAt: number, now: number): void {
  const leftOf = ({ deadline }: Entry): number => Math.max(0, Math.ceil(absolute(deadline, landedAt) - now));
  for (const [index, call] of takeInvolved(lane).entries()) {
    const outcome = outcomes[index];
    if (outcome instanceof Error) call.reject(outcome);
    else call.resolve(outcome && { payload: outcome.payload, leftMs: leftOf(outcome) });
  }
}
