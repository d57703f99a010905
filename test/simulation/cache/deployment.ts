import { HistoryChecker } from '../../history/checker.ts';
import type { Rules } from '../../history/events.ts';
import type { Fault, Product, World } from '../harness/index.ts';
import type { ClockSettings } from '../harness/process.ts';
import { Client } from './client.ts';
import { Database, KEYS } from './database.ts';

/** Longer than any chain of store calls that one call of the cache makes without waiting in between. */
const MAX_TRIPS = 24;
const READ_LEASE_MS = 1000;
const VERSION_FLOOR_MS = 60_000;

export interface Setup {
  /** The options that every process shares. */
  readonly options: Record<string, unknown>;
  /** No faults will be injected. */
  readonly healthy?: boolean;
  /** How far the replica is behind. Loaders read it unless they are told of a recent change. */
  readonly replicaBehindMs?: number;
  /** The longest load or change. */
  readonly longestWorkMs?: number;
  /** Clients' clocks write the deadlines, and are up to this far apart. */
  readonly clockSpreadMs?: number;
}

/** Caches in several processes in front of one database, with a checker that hears all that they do. */
export class Deployment {
  readonly world: World;
  readonly setup: Setup;
  readonly rules: Rules;
  readonly database = new Database();
  readonly clients = new Set<Client>();
  /** When the store last forgot each key. */
  readonly lostAt = new Map<string, number>();
  readonly #product: Product;
  readonly #checker: HistoryChecker;
  #serial = 0;

  constructor(world: World, product: Product, setup: Setup) {
    this.world = world;
    this.setup = setup;
    this.rules = rulesFor(world, setup);
    this.#product = product;
    this.#checker = new HistoryChecker(this.rules, (promise, detail) => world.fail(promise, detail));
    world.trace('SETUP', setup, world.variant, world.network);
  }

  start(ownOptions = {}, clock: ClockSettings = {}): Client {
    return this.#spawn({ ...this.setup.options, ...ownOptions }, clock);
  }

  /** Runs `leasekit invalidate` in a new process. */
  command(keys: string[], tags: string[] = []): Promise<void> {
    const { world, setup } = this;
    const options = {
      ...this.#product.strangerOptions(world.variant.bus, 60_000),
      storeTimeoutMs: this.#storeTimeoutMs(),
    };
    const clocksAgree = world.variant.clock === 'client' && !setup.clockSpreadMs;
    return this.#spawn(options, clocksAgree ? {} : world.badClock()).runCommand(keys, tags);
  }

  /** Gives the event its time, and an id if it begins something. */
  record(event): string {
    event.at = this.world.now;
    if (event.type === 'call' || event.type === 'load') event.id ??= this.nextId(event.process);
    if (this.world.tracing) this.world.trace(JSON.stringify({ ...event, at: undefined }));
    this.#checker.push(event);
    return event.id;
  }

  nextId(process: string): string {
    return `${process}.${++this.#serial}`;
  }

  commit(key: string, within = {}): number {
    const version = this.database.commit(key, this.world.now);
    this.record({ type: 'commit', key, version, ...within });
    return version;
  }

  /** Tells the checker of a fault that has just begun, if it excuses anything. */
  noteFault({ kind, ms, process, name = '' }: Fault): void {
    const client = [...this.clients].find((each) => each.process === process);
    if (kind === 'crash' && client) this.retire(client);
    if (kind === 'pause' || kind === 'suspend') {
      if (client) client.pausedUntil = this.world.now + ms;
      this.record({ type: 'pause', process: process.name, ms, asleep: kind === 'suspend' });
    }
    // A lost tag excuses nothing. The other records are a key's own, or markers for many keys.
    if (kind === 'flush' || kind === 'restart' || (kind === 'eviction' && !name.includes(':t#'))) {
      const keys = name.includes(':c#') ? [name.split('#')[1]] : KEYS;
      for (const key of keys) this.lostAt.set(key, this.world.now);
      this.record({ type: 'loss', keys });
    }
  }

  retire(client: Client): void {
    if (this.clients.delete(client)) this.record({ type: 'exit', process: client.process.name });
  }

  /** Once faults are over: nothing stale is left anywhere, every call settles, and close leaves nothing. */
  async finish(): Promise<void> {
    const { world } = this;
    const patience = world.sleep(this.rules.settleMs + 1);
    await Promise.race([Promise.all([...this.clients].map((client) => client.idle())), patience]);
    // Time for rejected invalidations to be retried, and then for stale copies to run out.
    if (!this.setup.healthy) await world.sleep(3 * READ_LEASE_MS + 2 * this.#storeTimeoutMs());
    this.record({ type: 'calm' });
    const readers = [...this.clients].filter((client) => !client.closing);
    await Promise.all(readers.flatMap((client) => KEYS.map((key) => client.read(key, { tags: 'found' }))));
    const closed = Promise.all([...this.clients].map((client) => client.close()));
    await Promise.race([closed, world.sleep(2 * this.rules.settleMs)]);
    for (const { process } of this.clients) world.fail('clean close', `${process.name} never closed`);
    this.#checker.finish();
  }

  #spawn(options, clock: ClockSettings): Client {
    const client = new Client(this, this.world.spawn(clock), this.#product, { prefix: 'sim', ...options });
    this.world.trace('START', client.process.name, options, clock);
    this.clients.add(client);
    return client;
  }

  #storeTimeoutMs(): number {
    return (this.setup.options.storeTimeoutMs as number) ?? 1000;
  }
}

/** The defaults here are the manual's. */
function rulesFor(world: World, { options, healthy, longestWorkMs = 0, clockSpreadMs = 0 }: Setup): Rules {
  const given = options as Record<string, number>;
  const { leaseMs = 2000, maxLoadMs = given.leaseMs ?? 30_000, storeTimeoutMs = 1000 } = given;
  const { waitMs = 10_000 + (given.minLoadIntervalMs ?? 0) } = given;
  const { latencyMs, slowMs } = world.network;
  const storeMs = healthy ? MAX_TRIPS * 8 * latencyMs : MAX_TRIPS * storeTimeoutMs;
  const queueMs = given.maxConcurrentLoads ? Math.max(waitMs, maxLoadMs) : 0;
  return {
    ttlMs: given.ttlMs,
    jitterMs: given.jitterMs,
    graceMs: given.graceMs,
    staleMs: given.staleMs,
    minLoadIntervalMs: given.minLoadIntervalMs,
    maxConcurrentLoads: given.maxConcurrentLoads,
    leaseMs,
    maxLoadMs,
    waitMs,
    versionFloorMs: options.versionOf ? VERSION_FLOOR_MS : undefined,
    toldOfChanges: given.replicaLagMs > 0,
    settleMs: waitMs + queueMs + 2 * longestWorkMs + 2 * READ_LEASE_MS + storeMs,
    lateMs: healthy ? 0 : 5 * slowMs + storeTimeoutMs,
    slackMs: 3 + 0.002 * Math.min(given.ttlMs, 10_000) + clockSpreadMs,
    healthy,
  };
}
