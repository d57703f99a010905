import { describe, test } from 'vitest';
import { memoryFaults } from './cache/memory-faults.ts';
import { races } from './cache/races.ts';
import { shardFaults } from './cache/shard-faults.ts';
import { explore, exploreTimeoutMs } from './harness/index.ts';

for (const [group, scenarios] of Object.entries({
  races,
  'the memory tier': memoryFaults,
  shards: shardFaults,
})) {
  describe(group, { timeout: exploreTimeoutMs }, () => {
    for (const [name, scenario] of Object.entries(scenarios)) test(name, () => explore(5, scenario));
  });
}
