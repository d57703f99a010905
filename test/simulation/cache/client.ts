import type { Product, SimulatedProcess } from '../harness/index.ts';
import { describeRow, KEYS, keysWith, makeRow, scribbleOn, TAGS_OF } from './database.ts';
import type { Deployment } from './deployment.ts';

export interface ReadPlan {
  /** How long the loader takes before it reads the database, and after. */
  readonly beforeMs?: number;
  readonly afterMs?: number;
  readonly fails?: boolean;
  /** The key's tags are named up front, or found by the loader. */
  readonly tags?: 'named' | 'found';
  readonly ttlMs?: number;
  readonly abortAfterMs?: number;
}

export interface WritePlan {
  /** How long the change takes before its commit, and after. */
  readonly beforeMs?: number;
  readonly afterMs?: number;
  /** Keys that it finds on the way. */
  readonly added?: readonly string[];
  readonly fails?: boolean;
  readonly proceed?: boolean;
  readonly onCommit?: () => void;
}

class OwnError extends Error {}

/** One process's cache, used as an application would. Every method records what it does, and never rejects. */
export class Client {
  readonly process: SimulatedProcess;
  readonly cache: InstanceType<Product['LeaseCache']>;
  closing: Promise<void> | undefined;
  pausedUntil = Number.NEGATIVE_INFINITY;
  #storeErrorAt = -1;
  readonly #deployment: Deployment;
  readonly #staleMs: number | undefined;
  readonly #open = new Set<Promise<unknown>>();

  constructor(deployment: Deployment, process: SimulatedProcess, product: Product, options) {
    const { world, setup } = deployment;
    this.#deployment = deployment;
    this.process = process;
    this.#staleMs = options.staleMs;
    const onError = ({ code, message, cause }) => {
      world.trace(process.name, 'onError', code, message);
      const rootCode = code === 'REFRESH_FAILED' ? cause.code : code;
      if (cause instanceof OwnError || rootCode === 'OVERLOADED') return;
      // A clear that could not hold its lease says so.
      if (code === 'LEASE_LOST' && !setup.healthy) return;
      if (rootCode?.startsWith('STORE_') && !setup.healthy) this.#storeErrorAt = world.now;
      else world.fail('errors', `${process.name} reported ${code}: ${cause?.stack ?? message}`);
    };
    this.cache = new product.LeaseCache(process.options({ ...options, onError }));
    process.heap.push(this.cache);
  }

  read(key: string, plan: ReadPlan = {}) {
    return this.#read([key], plan, TAGS_OF[key], async (load, options) => [
      await this.cache.read(key, async (context) => (await load([key], context)).get(key), options),
    ]);
  }

  get(key: string, plan: ReadPlan = {}) {
    return this.#read([key], plan, TAGS_OF[key], async (load, options) => [
      { value: await this.cache.get(key, async (context) => (await load([key], context)).get(key), options) },
    ]);
  }

  getMany(keys: string[], plan: ReadPlan = {}) {
    const tagsOf = (key) => TAGS_OF[key];
    return this.#read(keys, plan, tagsOf, async (load, options) =>
      (await this.cache.getMany(keys, load, options)).map((value) => ({ value })),
    );
  }

  invalidate(keys: string[], version?: number) {
    const options = version === undefined ? undefined : { version };
    return this.#call({ op: 'invalidate', keys, version }, () => this.cache.invalidate(keys, options));
  }

  invalidateTags(tags: string[]) {
    const call = { op: 'invalidate group', keys: keysWith(tags), mayDrop: KEYS, tags };
    return this.#call(call, () => this.cache.invalidateTags(tags));
  }

  clear() {
    return this.#call({ op: 'invalidate group', keys: KEYS }, () => this.cache.clear());
  }

  /** What `leasekit invalidate` does, which leaves no stale copy. Its process then ends, without closing. */
  runCommand(keys: string[], tags: string[]): Promise<void> {
    const covered = [...new Set([...keys, ...keysWith(tags)])];
    const call = { op: 'invalidate group', keys: covered, mayDrop: tags.length > 0 ? KEYS : keys, tags };
    this.closing = this.#call(call, async () => {
      await Promise.all([this.cache.invalidate(keys), ...tags.map((tag) => this.cache.invalidateTags(tag))]);
    }).then(() => {
      this.process.crash();
      this.#deployment.retire(this);
    });
    return this.closing;
  }

  set(key: string, version: number, tags?: string[]) {
    const id = this.#deployment.nextId(this.process.name);
    const row = makeRow(key, version, id);
    const call = { id, op: 'set', keys: [key], version, digest: describeRow(row).digest, tags };
    return this.#call(call, async () => ({ stored: await this.cache.set(key, row, { tags }) }));
  }

  write(keys: string[], plan: WritePlan = {}) {
    const { added = [], proceed = false } = plan;
    const { world } = this.#deployment;
    const startedAt = world.now;
    return this.#call({ op: 'write', keys: [...keys, ...added] }, async (id) => {
      const change = async ({ add, signal }) => {
        await this.process.sleep(plan.beforeMs ?? 0);
        if (added.length > 0) await add(added);
        for (const key of new Set([...keys, ...added])) {
          const leaseInDoubt = this.#doubtsLease(key, startedAt, signal, proceed);
          this.#deployment.commit(key, { write: id, leaseInDoubt });
        }
        plan.onCommit?.();
        await this.process.sleep(plan.afterMs ?? 0);
        if (plan.fails) throw new OwnError();
        succeeded = true;
      };
      let succeeded = false;
      await this.cache
        .write(keys, change, { ifUnavailable: proceed ? 'proceed' : 'reject' })
        .catch((error) => {
          if (succeeded) world.fail('errors', `${id} rejected after its change had succeeded`);
          throw error;
        });
      return this.#storeErrorAt >= startedAt ? { error: 'STORE_UNAVAILABLE' } : {};
    });
  }

  /** Resolves once its calls and loads so far have ended. */
  async idle(): Promise<void> {
    while (this.#open.size > 0) await Promise.allSettled(this.#open);
  }

  close(): Promise<void> {
    const { world, setup } = this.#deployment;
    this.closing ??= (async () => {
      world.trace(this.process.name, 'close');
      await this.cache.close();
      await this.idle();
      // What nobody awaits still runs to its end: a request's deadline, or a retry's wait for a read lease.
      const lingerMs = setup.healthy ? 30 : 1000 + 2 * ((setup.options.storeTimeoutMs as number) ?? 1000);
      do await this.process.sleep(lingerMs);
      while (this.pausedUntil > world.now - lingerMs);
      world.checkNothingLeft(this.process);
      this.#deployment.retire(this);
    })();
    return this.closing;
  }

  /** The edges of `write`: the store lost the lease, or it may have run out and the writer was warned. */
  #doubtsLease(key: string, since: number, signal: AbortSignal, proceed: boolean): boolean {
    const { world, rules, setup, lostAt } = this.#deployment;
    if (setup.healthy) return false;
    if (lostAt.get(key) >= since || setup.clockSpreadMs > 0) return true;
    if (proceed && this.#storeErrorAt >= since) return true;
    const mayHaveRunOut = world.now - since > 0.89 * rules.leaseMs;
    // A writer that proceeds is never warned, and a paused one may commit before its timers fire.
    return mayHaveRunOut && (signal.aborted || proceed || this.pausedUntil >= since);
  }

  #read(keys: string[], plan: ReadPlan, tags, ask) {
    const calledAt = this.#deployment.world.now;
    const abort = plan.abortAfterMs === undefined ? undefined : new AbortController();
    const reason = abort && Object.assign(new OwnError(), { abort });
    if (abort) void this.process.sleep(plan.abortAfterMs).then(() => abort.abort(reason));
    const options = {
      tags: plan.tags === 'named' ? tags : undefined,
      ttlMs: plan.ttlMs === undefined ? undefined : () => plan.ttlMs,
      signal: abort?.signal,
    };
    const load = (missing, context) => this.#track(this.#load(missing, context, plan, calledAt));
    return this.#call({ op: 'read', keys, staleMs: this.#staleMs }, async () => {
      const answers = await ask(load, options).catch((error) => {
        if (!error.abort) throw error;
        throw { code: error === reason ? 'abort' : "another caller's abort" };
      });
      const results = answers.map(({ value, ...rest }) => ({ ...describeRow(value), ...rest }));
      for (const { value } of answers) scribbleOn(value);
      return { results };
    });
  }

  async #load(keys: string[], context, plan: ReadPlan, calledAt: number) {
    const deployment = this.#deployment;
    const { world, database, setup } = deployment;
    const { signal } = context;
    const id = deployment.record({
      type: 'load',
      process: this.process.name,
      keys,
      calledAt,
      ttlMs: plan.ttlMs,
    });
    await this.process.sleep(plan.beforeMs ?? 0);
    if (plan.tags === 'found') await context.dependsOn([...new Set(keys.flatMap((key) => TAGS_OF[key]))]);
    if (context.recentlyChanged && !setup.options.replicaLagMs)
      world.fail('precautions', `${id} was told of a recent change, without replicaLagMs`);
    const fromReplica = setup.replicaBehindMs > 0 && !context.recentlyChanged;
    const asOf = world.now - (fromReplica ? setup.replicaBehindMs : 0);
    const rows = keys.map((key) => makeRow(key, database.versionAt(key, asOf), id));
    await this.process.sleep(plan.afterMs ?? 1);
    const givesUp = signal.aborted && world.random.chance(0.5);
    const values = plan.fails || givesUp ? [] : rows.map(describeRow);
    deployment.record({ type: 'loaded', id, values, fromReplica, abandoned: signal.aborted });
    if (givesUp) throw signal.reason;
    if (plan.fails) throw new OwnError();
    return new Map(rows.map((row) => [row.key, row]));
  }

  #call(call, run) {
    const deployment = this.#deployment;
    const id = deployment.record({ type: 'call', process: this.process.name, ...call });
    const settle = (outcome) => {
      deployment.record({ type: 'return', id, ...outcome });
      return outcome;
    };
    const nameOf = (error) => (error instanceof OwnError ? 'loader' : (error.code ?? error.stack));
    return this.#track(run(id).then(settle, (error) => settle({ error: nameOf(error) })));
  }

  #track<T>(work: Promise<T>): Promise<T> {
    const forget = () => this.#open.delete(work);
    this.#open.add(work);
    work.then(forget, forget);
    return work;
  }
}
