import { describe } from 'vitest';
import { composedRun } from './cache/composed.ts';
import { memoryFaults } from './cache/memory-faults.ts';
import { races } from './cache/races.ts';
import { type Focus, randomRun } from './cache/random-run.ts';
import { versionOf } from './cache/script.ts';
import { IN_SERVICE, shardFaults } from './cache/shard-faults.ts';
import type { Scenario } from './harness/index.ts';
import { type Mutation, testMutations } from './harness/mutants.ts';

/** Each edit is a file, its exact text and the replacement. */
function without(name: string, breaks: string, scenario: Scenario, ...edits: string[][]): Mutation {
  const named = edits.map(([file, text, replacement]) => ({ file, text, replacement }));
  return { name: `without ${name}`, breaks, scenario, edits: named };
}

const PLAIN = { ttlMs: 60_000, staleMs: 0, minLoadIntervalMs: 0, memory: false };

/** A random run with frequent changes of the given kinds, and little else that could hide a fault. */
function busy(changes: string[], { options, habits, ...focus }: Focus = {}): Scenario {
  return randomRun({
    healthy: true,
    replica: 'none',
    ...focus,
    options: { ...PLAIN, ...options },
    habits: { changes, changeShare: 0.2, workers: 2, thinkMs: 40, tags: ['named'], ...habits },
  });
}

const STALE_SET = 'no stale set';
const STALE_READ = 'no stale read';
const CHANGE_RULES = 'cache/entry/change-rules.ts';
const LEASE_RULES = 'cache/entry/lease-rules.ts';
const READ_RULES = 'cache/entry/read-rules.ts';
const READ_LEASE_RULES = 'memory-tier/read-lease-rules.ts';
const PURSUIT = 'cache/reading/pursuit.ts';
const LOAD_LEASE = 'cache/loading/load-lease.ts';
const WRITE_THROUGH = 'cache/changing/write-through.ts';
const WRITE_LEASES = 'cache/changing/write-leases.ts';
const CLEARER = 'cache/changing/clearer.ts';

describe('load leases', () =>
  testMutations([
    without('the lease check of a fill', STALE_SET, busy(['invalidate']), [
      LEASE_RULES,
      'if (!holds(entry, id)) return undefined;\n  return passesFloor',
      'return passesFloor',
    ]),
    without(
      'the identity of a lease',
      STALE_SET,
      races["an older load cannot fill under a newer one's lease"],
      [LEASE_RULES, 'entry.lease?.id === id', 'entry.lease !== undefined'],
    ),
    without('joining by lease', STALE_READ, races['a later read does not join an older load'], [
      'cache/loading/leased-loads.ts',
      'this.#running.get(leaseId)?.get(name)',
      '[...this.#running.values()].find((loads) => loads.has(name))?.get(name)',
    ]),
    without('turns for unleased loads', STALE_READ, busy(['write']), [
      'cache/loading/unleased-loads.ts',
      'running && running.number > read.began',
      'running',
    ]),
    without('waiting for a lease', 'one load', busy(['invalidate'], { habits: { changeShare: 0.02 } }), [
      READ_RULES,
      '!entry.lease && !entry.cooldown',
      '!entry.cooldown',
    ]),
    without('renewal', 'one load', races['a herd loads once, though the load outlasts many leases'], [
      LOAD_LEASE,
      '&& due &&',
      '&& false &&',
    ]),
    without('the cooldown', 'load interval', busy(['invalidate'], { options: { minLoadIntervalMs: 300 } }), [
      READ_RULES,
      '!entry.lease && !entry.cooldown',
      '!entry.lease',
    ]),
    without('the queue of loads', 'load limit', busy(['clear'], { options: { maxConcurrentLoads: 1 } }), [
      'cache/loading/load-limit.ts',
      'this.#free === 0',
      'false',
    ]),
  ]));

describe('lifetimes', () =>
  testMutations([
    without('expiry', 'lifetime', busy(['invalidate'], { options: { ttlMs: 100, graceMs: 500 } }), [
      READ_RULES,
      "if (now < freshUntil(value)) return 'hit';",
      "return 'hit';",
    ]),
    without(
      'the end of a stale copy',
      'stale bound',
      races['a second invalidation does not extend a stale copy'],
      [CHANGE_RULES, 'stale: stale ?? {', 'stale: {'],
    ),
    without("the reader's own staleMs", STALE_READ, busy(['invalidate'], { options: { staleMs: 1000 } }), [
      READ_RULES,
      'policy.staleMs > 0 && now < staleSince + policy.staleMs',
      'true',
    ]),
  ]));

describe('store failures', () => {
  const restart = races['a restart brings back no invalidated value or tag'];
  const rejected = races['a rejected invalidation binds its process, and is made up for'];
  testMutations([
    without('distrust of inherited entries', STALE_READ, restart, [
      'cache/entry/format.ts',
      'seen.inherited ? markersOf(entry) : entry',
      'entry',
    ]),
    without('bypassing what is owed', STALE_READ, rejected, [
      'cache/reading/reader.ts',
      'if (this.#owed.covers(read.key)) return undefined;',
      '',
    ]),
    without('the retry', STALE_READ, rejected, [
      'cache/changing/owed.ts',
      '!gateway.isDown) await',
      'false) await',
    ]),
    without('deadlines', 'calls settle', busy(['invalidate'], { healthy: false, faults: ['outage'] }), [
      'store/breaker.ts',
      'if (store.local || settled) return;',
      'return;',
    ]),
  ]);
});

describe('shards', () => {
  const reads = shardFaults['reads of a silent shard do not hold up the others'];
  const debt = shardFaults['a debt to a silent shard does not keep other keys out'];
  testMutations([
    without('a breaker for each shard', IN_SERVICE, reads, [
      'store/breaker.ts',
      'this.#outages.set(shard, outage)',
      'this.#outages.set(undefined, outage)',
    ]),
    without(
      'passing over old time-outs',
      IN_SERVICE,
      shardFaults['calls that a blip swallowed do not prolong it'],
      ['store/breaker.ts', 'this.#hasAnswered(shard, probesBefore + 1)', 'false'],
    ),
    without('probes that overlap', IN_SERVICE, shardFaults['a lost probe does not prolong an outage'], [
      'store/breaker.ts',
      'shard === undefined',
      'true',
    ]),
    without('holding back the names of a silent shard', IN_SERVICE, reads, [
      'store/gateway.ts',
      'this.#breaker.outagesOf(batch.names)',
      'undefined',
    ]),
    without('owing only what failed', IN_SERVICE, debt, [
      'cache/changing/landing.ts',
      'names.filter((_, index) => !hasLanded(outcomes[index]))',
      'names',
    ]),
  ]);
});

describe('tags and writes', () => {
  const found = { habits: { tags: ['found'] } } as const;
  const dying = races['a writer that dies after its commit leaves nothing old'];
  testMutations([
    without("the check of a value's tags", STALE_READ, busy(['tags']), [
      PURSUIT,
      '!value?.tags.length ||',
      'true ||',
    ]),
    without("the check of a lease's tags", STALE_READ, busy(['tags']), [
      PURSUIT,
      '!lease?.tags.length ||',
      'true ||',
    ]),
    without('tag versions', STALE_READ, busy(['tags']), [
      'cache/tags.ts',
      'decodeTag(reply)?.version === version',
      'decodeTag(reply) !== undefined',
    ]),
    without('dependsOn', STALE_READ, busy(['tags'], found), [
      'cache/loading/load-context.ts',
      'load.dependOn(fresh)',
      'load',
    ]),
    without(
      'extending a pinned tag',
      'one load',
      races['a tag does not expire under a load that has just begun'],
      ['cache/tags.ts', 'extendTag(known, found.now, this.#leaseMs)', 'undefined'],
    ),
    without('the later pages of a scan', STALE_READ, busy(['clear']), [CLEARER, 'return page.cursor;', '']),
    without('bypassing a write', STALE_READ, dying, [READ_RULES, "if (entry.writers) return 'bypass';", '']),
    without(
      'renewing a write lease',
      STALE_READ,
      races['a write that outlasts its first lease stays covered'],
      [WRITE_LEASES, '() => void this.#renew()', '() => {}'],
    ),
    without('guarded records', STALE_READ, busy(['write', 'invalidate']), [
      'cache/entry/format.ts',
      'guarded: markers !== EMPTY ||',
      'guarded:',
    ]),
    without('the lease on added keys', STALE_READ, busy(['write']), [
      WRITE_LEASES,
      'lease.add(checkKeys(more))',
      'more',
    ]),
  ]);
});

describe('versions and replicas', () => {
  const versioned = { options: { versionOf } };
  testMutations([
    without('the floor under a fill', STALE_SET, busy(['invalidate version'], { replica: 'versioned' }), [
      LEASE_RULES,
      'passesFloor(entry, version, policy)\n',
      'true\n',
    ]),
    without('the floor under a set', 'version order', busy(['set'], versioned), [
      CHANGE_RULES,
      "if (isBelowFloor(entry, version)) return 'ignore';",
      '',
    ]),
    without('the marker of a versionless change', STALE_SET, busy(['set', 'invalidate'], versioned), [
      CHANGE_RULES,
      "|| entry.unversioned ? 'invalidate'",
      "? 'invalidate'",
    ]),
    without(
      'the marker of a clear',
      STALE_SET,
      races['a late set does not outlast a clear that found no record'],
      [CLEARER, 'await groupChanges.noteClear();', ''],
    ),
    without(
      "dating a tag on clients' clocks",
      STALE_SET,
      races['a tag whose creation was delayed does not pass for an old one'],
      ['cache/tags.ts', 'tag.original &&', 'false &&'],
    ),
    without(
      "comparing a clear's marker",
      STALE_SET,
      races['a delayed clear does not make a later one look old'],
      ['cache/group-changes.ts', "store.clock === 'client'", 'false'],
    ),
    without(
      'the doubt over inherited tags',
      STALE_SET,
      races['a late set does not hide under a tag that was made anew'],
      [WRITE_THROUGH, 'anyFor([...checked.keys()])', 'anyFor([])'],
    ),
    without('the marker of a recent change', STALE_SET, busy(['invalidate'], { replica: 'told' }), [
      'cache/loading/leased-loads.ts',
      'grant.entry.changed !== undefined',
      'false',
    ]),
    without("a tag's age", STALE_SET, busy(['tags'], { replica: 'told' }), [
      'cache/tags.ts',
      'seen.now - record.createdAt < this.#replicaLagMs',
      'false',
    ]),
    without(
      "a clear's age",
      STALE_SET,
      races['a key that clear never saw is not loaded from an old replica'],
      ['cache/loading/leased-loads.ts', '||= cleared ||', '||='],
    ),
    without(
      'the second look at pinned tags',
      STALE_READ,
      races['a load that is joined before its tags show does not read an old replica'],
      [LOAD_LEASE, '!(await this.#parts.tags.areAlive(pinned.versions))', 'false'],
    ),
    without('caution in unleased loads', STALE_READ, busy(['write'], { replica: 'told' }), [
      'cache/loading/unleased-loads.ts',
      'this.#parts.settings.replicaLagMs > 0',
      'false',
    ]),
  ]);
});

describe("the command's precautions", () => {
  const lateSet = races['a late set does not outlast a command that found no record'];
  // With a member list the command returns at once. Its wait for a new one would outlast the replica's lag.
  const lagging = busy(['command'], { replica: 'told', options: { memory: true } });
  const plain = busy(['command', 'invalidate'], { options: { versionOf: undefined } });
  const LEASED_LOADS = 'cache/loading/leased-loads.ts';
  testMutations([
    without('guessing versionOf', STALE_SET, lateSet, [
      CHANGE_RULES,
      'policy.versioned || seenVersioned',
      '(policy.versioned && !policy.guessing) || seenVersioned',
    ]),
    without('guessing replicaLagMs', STALE_SET, lagging, [
      CHANGE_RULES,
      'Math.max(policy.replicaLagMs, seenLagMs)',
      'Math.max(policy.guessing ? 0 : policy.replicaLagMs, seenLagMs)',
    ]),
    without('following a precaution', STALE_SET, lagging, [
      LEASED_LOADS,
      'settings.replicaLagMs > 0 || !grant',
      '!grant',
    ]),
    without('ignoring one that does not apply', 'precautions', plain, [
      LEASED_LOADS,
      '!grant.entry.changed.precaution',
      'true',
    ]),
    without('flagging a guess', 'errors', plain, [CHANGE_RULES, 'policy.guessing && !seen', 'false']),
    without('leaving a precaution unrenewed', 'errors', plain, [
      CHANGE_RULES,
      'isEvidence(entry.unversioned)',
      'entry.unversioned !== undefined',
    ]),
  ]);
});

describe('the memory tier', () => {
  const memory = { options: { memory: true }, habits: { changeShare: 0.05 } };
  const TIER = 'memory-tier/tier.ts';
  testMutations([
    without('waiting for members', STALE_READ, memoryFaults['a deaf reader'], [
      READ_LEASE_RULES,
      'if (!done)',
      'if (false)',
    ]),
    without('waiting out a lost list', STALE_READ, memoryFaults['a flush'], [
      READ_LEASE_RULES,
      'expectsMembers ? Math.max',
      'false ? Math.max',
    ]),
    without('the monotonic clock', STALE_READ, memoryFaults['a cut-off reader whose wall clock steps back'], [
      TIER,
      'now >= until.monotonic ||',
      '',
    ]),
    without('the wall clock', STALE_READ, memoryFaults['a reader whose machine sleeps'], [
      TIER,
      '|| wall >= until.wall',
      '',
    ]),
    without('noticing a gap', STALE_READ, memoryFaults['one lost message'], [
      READ_LEASE_RULES,
      'heard.sequence === applied.sequence + 1',
      'true',
    ]),
    without('catching up before a renewal counts', STALE_READ, memoryFaults['a deaf reader'], [
      READ_LEASE_RULES,
      'if (reply.sequence <= applied.sequence)',
      'if (true)',
    ]),
    without('emptying on a new epoch', STALE_READ, memoryFaults['a lost member list'], [
      'memory-tier/member.ts',
      "if (verdict !== 'in-step') drop(EVERYTHING);",
      '',
    ]),
    without('spoiling reads under way', STALE_READ, memoryFaults['a reply that an invalidation overtakes'], [
      TIER,
      'this.#copies.isSpoiled(key, tags, ticket)',
      'false',
    ]),
    without('dropping by tag', STALE_READ, busy(['tags'], memory), [
      'memory-tier/copies.ts',
      'this.#keysByTag.get(tag) ?? []',
      '[]',
    ]),
    without("a write's announcement", STALE_READ, busy(['write'], memory), [
      'cache/changing/landing.ts',
      'if (mayBeWatched(outcomes.filter(hasLanded)))',
      'if (false)',
    ]),
    without("a set's announcement", STALE_READ, busy(['set'], { options: { memory: true, versionOf } }), [
      WRITE_THROUGH,
      'if (mayBeWatched([seen]))',
      'if (false)',
    ]),
    without("a loader's way past memory", STALE_READ, composedRun('tag', { memory: true }), [
      'cache/reading/reader.ts',
      '!copy || LoaderCall.around(this.#sharesPrefix)',
      '!copy',
    ]),
    without("a loader's wait for a current value", STALE_READ, composedRun('inside out', { staleMs: 50 }), [
      PURSUIT,
      "step === 'stale' && read.parent",
      'false',
    ]),
    without("a loader's look for a clear", STALE_READ, composedRun('clear'), [
      'cache/nesting.ts',
      'clearing.data === undefined',
      'true',
    ]),
    without("a list's second pass", STALE_READ, composedRun('list'), [
      'cache/nesting.ts',
      'this.#settings.minLoadIntervalMs > 0',
      'true',
    ]),
    without('freezing', 'same value', busy(['invalidate'], memory), [
      'memory-tier/copier.ts',
      'void Object.freeze(value)',
      'undefined',
    ]),
    without('leaving on close', 'clean close', busy(['invalidate'], memory), [
      'cache/lease-cache.ts',
      'tier?.close()',
      'undefined',
    ]),
  ]);
});
