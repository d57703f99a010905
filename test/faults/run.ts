import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { startRedis } from '../support/redis-server.ts';
import { createRandom } from '../support/seed.ts';
import { rulesOf } from './caches.ts';
import { type Brief, Worker } from './crew.ts';
import { now } from './judging/events.ts';
import { Judge, type Verdict } from './judging/judge.ts';
import { Timeline } from './judging/timeline.ts';
import { canOverlap, type FaultName, type Setup } from './plan.ts';
import { commonFaults } from './sites/common-faults.ts';
import { dynamoSite, memcachedSite, postgresSite } from './sites/others.ts';
import { addressOf, clusterSite, sentinelSite, singleSite } from './sites/redis.ts';
import type { Scene, Site } from './sites/site.ts';
import type { Recovery } from './worker/probe.ts';

const WORKERS = 3;
const BETWEEN_FAULTS_MS = 250;
/** Of two faults that overlap, each starts within this long. */
const STAGGER_MS = 400;
/** Judging goes in slices, since the proxies share this process. */
const SLICE_MS = 50;
/** Longer than the slowest retry of a rejected invalidation, and its wait for the memory tiers. */
const CALM_AFTER_MS = 2500;

/** One fault, and how long after the store the slowest worker was back. */
export interface Strike {
  readonly fault: FaultName;
  /** The fault that overlapped it. */
  readonly beside?: FaultName;
  readonly serviceMs: number;
  readonly memoryMs: number;
}

export const nameOf = ({ fault, beside }: Pick<Strike, 'fault' | 'beside'>) =>
  beside ? `${fault} with ${beside}` : fault;

export interface Outcome extends Verdict {
  readonly strikes: Strike[];
}

function startSite({ store, topology }: Setup): Promise<Site> {
  const other = { memcached: memcachedSite, dynamodb: dynamoSite, postgres: postgresSite }[store];
  return (other ?? { single: singleSite, sentinel: sentinelSite, cluster: clusterSite }[topology])(store);
}

/** Starts one set-up's servers and workers, strikes them until its size is reached, and judges it all. */
export async function runSetup(
  setup: Setup,
  onProgress: (soFar: Outcome) => void = () => {},
): Promise<Outcome> {
  const [site, truth] = await Promise.all([startSite(setup), startRedis()]);
  const run = new Run(setup, site, { setup, access: site.access, truth: addressOf(truth) });
  try {
    return await run.complete(onProgress);
  } finally {
    await Promise.all([site.stop(), truth.stop(), ...site.proxies.map((proxy) => proxy.stop())]);
  }
}

class Run implements Scene {
  readonly setup: Setup;
  readonly random: Scene['random'];
  readonly proxies: Scene['proxies'];
  readonly workers: Worker[] = [];
  readonly #site: Site;
  readonly #brief: Omit<Brief, 'name' | 'seed'>;
  readonly #judge: Judge;
  readonly #timeline = new Timeline();
  readonly #strikes: Strike[] = [];
  #hired = 0;
  #over = false;

  constructor(setup: Setup, site: Site, brief: Omit<Brief, 'name' | 'seed'>) {
    this.setup = setup;
    this.random = createRandom(setup.seed);
    this.proxies = site.proxies;
    this.#site = site;
    this.#brief = brief;
    this.#judge = new Judge(rulesOf(setup));
  }

  async complete(onProgress: (soFar: Outcome) => void): Promise<Outcome> {
    const outcome = () => ({ ...this.#judge.verdict, strikes: this.#strikes });
    const judging = this.#judgeAll();
    try {
      for (let i = 0; i < WORKERS; i++) this.workers.push(this.#hire());
      await Promise.all(this.workers.map((worker) => worker.start()));
      await this.#recovery();
      await this.#strikeAll(() => onProgress(outcome()));
      await Promise.all(this.workers.map((worker) => worker.ask({ type: 'rest' })));
      await sleep(CALM_AFTER_MS);
      this.#record({ type: 'calm' });
      await Promise.all(this.workers.map((worker) => worker.stop()));
    } catch (error) {
      this.#record({
        type: 'problem',
        promise: 'the run ends',
        detail: `${error.stack}\n${error.cause ?? ''}`,
      });
    }
    await Promise.all(this.workers.map((worker) => worker.kill()));
    this.#over = true;
    await judging;
    return outcome();
  }

  replace = async (worker: Worker): Promise<void> => {
    const successor = this.#hire();
    this.workers[this.workers.indexOf(worker)] = successor;
    await successor.start();
  };

  atEdge = async (edge: 'loss' | 'skew', work: () => Promise<unknown>): Promise<void> => {
    this.#record({ type: 'edge', edge, begins: true });
    await work();
    this.#record({ type: 'edge', edge, begins: false });
  };

  /** Deals the faults like a pack of cards, so that each comes once before any comes twice. */
  async #strikeAll(onStep: () => void): Promise<void> {
    const { faultCount, operations, maxSeconds, overlap } = this.setup;
    const faults = { ...commonFaults, ...this.#site.faults };
    const names = this.setup.faults.filter((name) => faults[name]);
    const deadline = now() + 1000 * maxSeconds;
    const wantsFaults = () => names.length > 0 && this.#strikes.length < faultCount;
    const pack: FaultName[] = [];
    while (now() < deadline && (wantsFaults() || this.#judge.verdict.operations < operations)) {
      await sleep(BETWEEN_FAULTS_MS);
      if (pack.length === 0) pack.push(...names);
      const [fault] = pack.splice(this.random.int(0, pack.length - 1), 1);
      if (fault) {
        const companions = overlap ? names.filter((name) => canOverlap(this.setup, fault, name)) : [];
        await this.#strike(faults, fault, companions.length > 0 ? this.random.pick(companions) : undefined);
      }
      onStep();
    }
  }

  /** Strikes, times the recovery, and repairs what the faults left behind. */
  async #strike(faults: Site['faults'], fault: FaultName, beside: FaultName | undefined): Promise<void> {
    const start = (name: FaultName) => faults[name](this);
    const startSoon = (name: FaultName) => sleep(this.random.int(0, STAGGER_MS)).then(() => start(name));
    try {
      const repairs = await Promise.all(beside ? [startSoon(fault), startSoon(beside)] : [start(fault)]);
      this.#strikes.push({ fault, beside, ...(await this.#recovery()) });
      for (const repair of repairs) if (repair) await repair();
    } catch (error) {
      const name = nameOf({ fault, beside });
      throw new Error(`In fault ${this.#strikes.length + 1}, ${name}: ${error.message}`, error);
    }
  }

  async #recovery(): Promise<Omit<Strike, 'fault'>> {
    const from = now();
    const all = await Promise.all(this.workers.map((worker) => worker.ask<Recovery>({ type: 'probe' })));
    const slowest = (what: keyof Recovery) => Math.round(Math.max(...all.map((one) => one[what])) - from);
    return { serviceMs: slowest('serviceAt'), memoryMs: slowest('memoryAt') };
  }

  async #judgeAll(): Promise<void> {
    for (;;) {
      const over = this.#over;
      this.#timeline.add('judge', [], over ? Infinity : now());
      const events = this.#timeline.take(SLICE_MS);
      for (const event of events) this.#judge.push(event);
      if (over && events.length === 0) return this.#judge.finish();
      await (events.length > 0 ? nextTurn() : sleep(SLICE_MS / 2));
    }
  }

  #hire(): Worker {
    const brief = { ...this.#brief, name: `w${++this.#hired}`, seed: this.random.int(0, 2 ** 31) };
    return new Worker(brief, this.#timeline, (event) => this.#record(event));
  }

  #record(event): void {
    const at = now();
    this.#timeline.add('judge', [{ ...event, at }], at);
  }
}
