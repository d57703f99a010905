// Counts stale reads across processes. A read is stale if the invalidation of a newer version had
// returned, in any process, before the read began.
import { sum } from '../runner/statistics.mjs';

/** For each key, its changes by version, each with the time from which no older version may be read. */
function indexChanges(changes) {
  const byKey = new Map();
  for (const change of changes.toSorted((a, b) => a.version - b.version)) {
    if (!byKey.has(change.id)) byKey.set(change.id, []);
    byKey.get(change.id).push({ ...change });
  }
  for (const list of byKey.values())
    for (let i = list.length - 2; i >= 0; i--) list[i].doneAt = Math.min(list[i].doneAt, list[i + 1].doneAt);
  return byKey;
}

function firstNewer(list, version) {
  let [low, high] = [0, list.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (list[middle].version > version) high = middle;
    else low = middle + 1;
  }
  return list[low];
}

/** One process's record. A workload adds `methods` to its own. */
export function createLedger() {
  const changes = [];
  let reads = [];
  return {
    read: (id, version, startedAt) => reads.push(id, version, startedAt),
    change: (id, version, doneAt) => changes.push({ id, version, doneAt }),
    methods: {
      changes: () => changes,
      judgeReads(allChanges) {
        const byKey = indexChanges(allChanges);
        let stale = 0;
        for (let i = 0; i < reads.length; i += 3)
          if (firstNewer(byKey.get(reads[i]) ?? [], reads[i + 1])?.doneAt < reads[i + 2]) stale++;
        const total = reads.length / 3;
        reads = [];
        return { stale, total };
      },
    },
  };
}

/** The share of the team's reads, since the last call, that were stale. */
export async function staleShare(team) {
  const counts = await team.all('judgeReads', (await team.all('changes')).flat());
  return sum(counts.map(({ stale }) => stale)) / sum(counts.map(({ total }) => total));
}
