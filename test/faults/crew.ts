import { setTimeout as sleep } from 'node:timers/promises';
import { type Child, startChild } from '../support/child.ts';
import type { Address } from '../support/ports.ts';
import { HANG_MS } from './caches.ts';
import { now } from './judging/events.ts';
import type { Timeline } from './judging/timeline.ts';
import type { Setup } from './plan.ts';
import type { Access } from './worker/connect.ts';

const ANSWER_MS = 2.5 * HANG_MS;

export interface Brief {
  readonly name: string;
  readonly seed: number;
  readonly setup: Setup;
  readonly access: Access;
  readonly truth: Address;
}

export interface Order {
  readonly type: 'start' | 'skew' | 'probe' | 'rest' | 'stop';
  readonly serial?: number;
  readonly ms?: number;
}

/** One worker process, as the judge's process sees it. */
export class Worker {
  readonly name: string;
  readonly #child: Child;
  readonly #record: (event: object) => void;
  readonly #waiting = new Map<number, (answer) => void>();
  readonly #ended: Promise<unknown>;
  #serial = 0;
  #mayExit = false;

  constructor(brief: Brief, timeline: Timeline, record: (event: object) => void) {
    const { name } = brief;
    this.name = name;
    this.#record = record;
    const onMessage = ({ events, completeTo, answers, ...answer }) => {
      if (events) timeline.add(name, JSON.parse(events), completeTo);
      else this.#waiting.get(answers)?.(answer);
    };
    timeline.add(name, [], now());
    const args = [JSON.stringify(brief)];
    this.#child = startChild(new URL('worker/main.ts', import.meta.url), { args, onMessage });
    this.#ended = this.#child.exited.then((exit) => {
      const detail = `${name} ended with ${exit.signal ?? exit.code}:\n${this.#child.output().slice(-2000)}`;
      if (!this.#mayExit || exit.code) record({ type: 'problem', promise: 'no crash', detail });
      record({ type: 'exit', process: name });
      timeline.add(name, [], Infinity);
      for (const answer of this.#waiting.values()) answer({ failure: 'it has ended' });
    });
  }

  async start(): Promise<void> {
    await this.#answerTo(0, 'connect');
    await this.ask({ type: 'start' });
  }

  /** Rejects if the worker fails, ends or hangs. */
  ask<Result>(order: Order): Promise<Result> {
    const serial = ++this.#serial;
    this.#child.send({ ...order, serial });
    return this.#answerTo(serial, order.type);
  }

  async pause(ms: number): Promise<void> {
    this.#record({ type: 'pause', process: this.name, ms });
    this.#child.pause();
    await sleep(ms);
    this.#child.resume();
  }

  async kill(): Promise<void> {
    this.#mayExit = true;
    await this.#child.kill();
    await this.#ended;
  }

  /** Its last act is to read every key. Rejects if anything keeps it running after it has closed. */
  async stop(): Promise<void> {
    this.#mayExit = true;
    await this.ask({ type: 'stop' });
    const exited = await Promise.race([this.#ended.then(() => true), sleep(HANG_MS, false, { ref: false })]);
    if (!exited) throw new Error(`${this.name} did not exit after closing`);
  }

  #answerTo<Result>(serial: number, what: string): Promise<Result> {
    return new Promise((resolve, reject) => {
      const settle = ({ result, failure }: { result?: Result; failure?: string }) => {
        clearTimeout(timer);
        this.#waiting.delete(serial);
        if (failure) reject(new Error(`${this.name} could not ${what}: ${failure}`));
        else resolve(result);
      };
      const timer = setTimeout(settle, ANSWER_MS, { failure: `no answer in ${ANSWER_MS} ms` });
      this.#waiting.set(serial, settle);
    });
  }
}
