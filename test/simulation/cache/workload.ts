import type { Client, ReadPlan } from './client.ts';
import { KEYS, keysWith, TAGS, TAGS_OF } from './database.ts';
import type { Deployment } from './deployment.ts';

/** How the application behaves in one run. */
export interface Habits {
  /** Loops of calls in each process. */
  readonly workers: number;
  readonly thinkMs: number;
  readonly changeShare: number;
  /** The share of calls that fail, abort or ask not to be cached. */
  readonly troubleShare: number;
  readonly changes: readonly (keyof typeof CHANGES)[];
  readonly tags: readonly ('named' | 'found')[];
}

/** One loop of random calls, until `untilMs` or the end of its process. */
export async function work(deployment: Deployment, client: Client, habits: Habits, untilMs: number) {
  const { world } = deployment;
  const { random } = world;
  for (;;) {
    await client.process.sleep(2 * habits.thinkMs * random.next() ** 3);
    if (world.now >= untilMs || client.closing) return;
    if (random.chance(habits.changeShare)) {
      await CHANGES[random.pick(habits.changes)](deployment, client, habits);
      // A stale value is likeliest to be found right after a change.
      const other = random.pick([...deployment.clients]);
      if (world.now < untilMs && !other.closing && !other.process.paused)
        void read(deployment, other, habits);
    } else {
      const burst = Array.from({ length: random.pick([1, 1, 1, 3]) }, () => read(deployment, client, habits));
      // Not for long, or slow loads would leave nobody to race with them.
      await Promise.race([Promise.all(burst), client.process.sleep(3 * habits.thinkMs)]);
    }
  }
}

function read(deployment: Deployment, client: Client, habits: Habits) {
  const { random } = deployment.world;
  const trouble = () => random.chance(habits.troubleShare / 2);
  const plan: ReadPlan = {
    ...durations(deployment),
    tags: random.pick(habits.tags),
    fails: trouble(),
    ttlMs: trouble() ? random.pick([0, 100]) : undefined,
    abortAfterMs: trouble() ? random.pick([1, 10, 100]) * random.next() : undefined,
  };
  const method = random.pick(['read', 'read', 'read', 'read', 'get', 'getMany']);
  return client[method](method === 'getMany' ? someKeys(deployment, 4) : random.pick(KEYS), plan);
}

function durations({ world: { random }, setup }: Deployment) {
  const totalMs = setup.longestWorkMs * random.next() ** 4;
  const beforeMs = totalMs * random.next() ** 2;
  return { beforeMs, afterMs: totalMs - beforeMs };
}

function someKeys({ world: { random } }: Deployment, most: number): string[] {
  return Array.from({ length: random.int(1, most) }, () => random.pick(KEYS));
}

/** Commits to `keys`, and dawdles before it tells the cache, so that changes overtake each other. */
async function commitThen(deployment: Deployment, client: Client, keys: string[], tell) {
  const versions = keys.map((key) => deployment.commit(key));
  await client.process.sleep(deployment.world.random.pick([0, 0, 5, 200]) * deployment.world.random.next());
  if (!client.closing) await tell(versions.at(-1));
}

const CHANGES = {
  invalidate(deployment: Deployment, client: Client) {
    const keys = someKeys(deployment, 2);
    return commitThen(deployment, client, keys, () => client.invalidate(keys));
  },
  'invalidate version'(deployment: Deployment, client: Client) {
    const keys = someKeys(deployment, 1);
    return commitThen(deployment, client, keys, (version) => client.invalidate(keys, version));
  },
  set(deployment: Deployment, client: Client, { tags }: Habits) {
    const [key] = someKeys(deployment, 1);
    // A reader that names its tags is safe from a value that lacks them. One that finds them is not.
    const named = tags.includes('found') || (tags.length > 0 && deployment.world.random.chance(0.5));
    return commitThen(deployment, client, [key], (version) =>
      client.set(key, version, named ? TAGS_OF[key] : undefined),
    );
  },
  tags(deployment: Deployment, client: Client) {
    const tags = deployment.world.random.pick([[TAGS[0]], [TAGS[1]], TAGS]);
    return commitThen(deployment, client, keysWith(tags), () => client.invalidateTags(tags));
  },
  command(deployment: Deployment, client: Client, habits: Habits) {
    const { random } = deployment.world;
    const keys = [...new Set(someKeys(deployment, 2))];
    const tags = habits.tags.length > 0 && random.chance(0.3) ? [random.pick(TAGS)] : [];
    return commitThen(deployment, client, [...keys, ...keysWith(tags)], () => deployment.command(keys, tags));
  },
  clear(deployment: Deployment, client: Client) {
    const { scan } = deployment.world.variant;
    return commitThen(deployment, client, KEYS, () => (scan ? client.clear() : client.invalidate(KEYS)));
  },
  write(deployment: Deployment, client: Client, { troubleShare }: Habits) {
    const { random } = deployment.world;
    return client.write(someKeys(deployment, 2), {
      ...durations(deployment),
      added: random.chance(0.3) ? someKeys(deployment, 1) : [],
      fails: random.chance(troubleShare),
      proceed: random.chance(0.2),
    });
  },
};
