import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { randomToken } from '../common/token.ts';
import { type Draft, type Result, type Seen, type Store, UNGUARDED } from '../store/contract.ts';

/** The store to check. Each optional function adds the checks that need it. */
export interface StoreUnderTest {
  /** Gives the store on a new connection to the same server. Closing connections is up to you. */
  open(): Store | Promise<Store>;
  /** The store has `scan`. */
  scan?: boolean;
  /** The store has a `bus`. */
  bus?: boolean;
  /** Like `open`, on a client that carries out every request twice and passes on the second reply. */
  openResending?(): Store | Promise<Store>;
  /** Kills the server and starts it again. Records may be lost. */
  restart?(): Promise<void>;
  /** Puts something that is no record of this store under the name, as another program might. */
  plantForeign?(name: string): Promise<void>;
  /** Runs `work` while the clients' wall clock is `ms` ahead. The server's clock stays as it is. */
  withClockAhead?(ms: number, work: () => Promise<void>): Promise<void>;
}

/** Checks by the sentence that each one proves. */
export type Checks = Readonly<Record<string, (trial: Trial) => Promise<void>>>;

export const BRIEF_MS = 30;
export const LONG_MS = 600_000;
const PATIENCE_MS = 10_000;
/** A server may read its clock for the reply a moment apart from judging the record. */
const SLACK_MS = 100;

export function draft(data: string, rest: Partial<Draft> = {}): Draft {
  return { data, ttlMs: LONG_MS, ...rest };
}

export function times<T>(count: number, make: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

/** One reply for each of `count` names, none of them a failure. */
export async function answers(reply: Promise<readonly Result[]>, count: number): Promise<Seen[]> {
  const results = await reply;
  assert.equal(results.length, count, 'A batch must have one answer for each name.');
  return results.map((result) => {
    if (result instanceof Error) throw result;
    return result;
  });
}

/** Asks again until the answer is truthy. */
export async function eventually<T>(what: string, ask: () => T | Promise<T>): Promise<NonNullable<T>> {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    const answer = await ask();
    if (answer) return answer;
    assert.ok(performance.now() < deadline, `Waited ${PATIENCE_MS} ms in vain for ${what}.`);
    await sleep(15);
  }
}

/** Both replies show the same write. */
export function assertSameRecord(actual: Seen, expected: Seen): void {
  // Compared apart, so that a failure does not print a megabyte of data.
  assert.ok(actual.data === expected.data, 'The data differs from what was written.');
  assert.equal(actual.stamp, expected.stamp, 'The stamp changed without a write.');
  assert.ok(Math.abs(actual.writtenAt - expected.writtenAt) < 0.01, 'writtenAt changed without a write.');
}

/** One check's connection, and a corner of the store that nothing else uses. */
export class Trial {
  readonly subject: StoreUnderTest;
  readonly store: Store;
  readonly prefix: string;
  /** The name that the single-record methods work on. */
  readonly name: string;

  constructor(subject: StoreUnderTest, store: Store, prefix = `conformance-${randomToken()}:`) {
    this.subject = subject;
    this.store = store;
    this.prefix = prefix;
    this.name = `${prefix}record`;
  }

  /** The same names through another connection. */
  async connect(opening: Store | Promise<Store> = this.subject.open()): Promise<Trial> {
    return new Trial(this.subject, await opening, this.prefix);
  }

  rivals(count: number): Promise<Trial[]> {
    return Promise.all(times(count, () => this.connect()));
  }

  names(count: number): string[] {
    return times(count, (index) => `${this.prefix}${index}`);
  }

  async read(create?: Draft, name: string = this.name): Promise<Seen> {
    return (await answers(this.store.read([name], create), 1))[0] as Seen;
  }

  async swap(expected: string, next: Draft | undefined, name: string = this.name): Promise<Seen> {
    return (await answers(this.store.swap([{ name, expected, draft: next }]), 1))[0] as Seen;
  }

  /** Writes over any record that is not guarded. */
  async put(next: Draft, name: string = this.name): Promise<Seen> {
    const seen = await this.swap(UNGUARDED, next, name);
    assert.equal(seen.wrote, true, 'An UNGUARDED swap must write where no guarded record is.');
    return seen;
  }

  /** The swap writes nothing, and answers with `current`. */
  async assertRefused(expected: string, next: Draft | undefined, current: Seen): Promise<void> {
    const seen = await this.swap(expected, next);
    assert.equal(seen.wrote, false, `A swap that expected "${expected}" must not match.`);
    assertSameRecord(seen, current);
    assertSameRecord(await this.read(), current);
  }

  /** The record ends `ttlMs` after it was written. Judged by the replies' times, so a slow machine passes. */
  async assertLives(written: Seen, ttlMs: number, name: string = this.name): Promise<void> {
    await eventually(`a record of ${ttlMs} ms to expire`, async () => {
      const { data, now } = await this.read(undefined, name);
      const ageMs = now - written.writtenAt;
      if (data === undefined) assert.ok(ageMs > ttlMs - SLACK_MS, `${ttlMs} ms ended after ${ageMs} ms.`);
      else assert.ok(ageMs < ttlMs + SLACK_MS, `A record of ${ttlMs} ms was returned after ${ageMs} ms.`);
      return data === undefined;
    });
  }

  /** Waits until a lifetime that starts now is over. It touches no record, since a read may purge one. */
  async outlast(ttlMs: number): Promise<void> {
    const clock = async (): Promise<number> => (await this.read(undefined, `${this.prefix}clock`)).now;
    const end = (await clock()) + ttlMs + SLACK_MS;
    await sleep(ttlMs + SLACK_MS);
    await eventually("the store's clock to advance", async () => (await clock()) >= end);
  }

  /** Leaves a record that has expired, and that no request has met since. */
  async putExpired(rest: Partial<Draft> = {}, name: string = this.name): Promise<Seen> {
    const seen = await this.put(draft('expired', { ...rest, ttlMs: BRIEF_MS }), name);
    await this.outlast(BRIEF_MS);
    return seen;
  }
}
