import { describe, test } from 'vitest';
import { codes, counting, distantWriter, fleet, logins } from './expiring-scenarios.ts';
import { explore, exploreTimeoutMs } from './harness/index.ts';
import { testMutations } from './harness/mutants.ts';

const lasting = { clock: 'store', ttlMs: 3_600_000, slowMs: 300 } as const;
const brief = { clock: 'store', ttlMs: 60, slowMs: 200 } as const;
const late = { clock: 'store', ttlMs: 300, slowMs: 40_000 } as const;

const conditions = {
  'lasting records': lasting,
  'brief records': brief,
  'copies of requests that outlive the record': late,
  shards: { ...lasting, shards: 3 },
  'clients whose clocks differ': { ...lasting, clock: 'client' },
} as const;

describe('simulated expiring records', { timeout: exploreTimeoutMs }, () => {
  for (const [name, chosen] of Object.entries(conditions)) {
    test(`counts, with ${name}`, () => explore(15, counting(chosen)));
    test(`codes, with ${name}`, () => explore(15, codes(chosen)));
    test(`logins, with ${name}`, () => explore(15, logins(chosen)));
  }
  test('a distant writer is served', () => explore(10, distantWriter));
  test('a large fleet counts on a store with a clock', () => explore(2, fleet('store')));
  test('a large fleet counts on a store without one', () => explore(2, fleet('client')));
});

function without(name: string, scenario, breaks: string, file: string, text: string, replacement: string) {
  return {
    name: `without ${name}`,
    scenario,
    breaks,
    edits: [{ file: `expiring/${file}.ts`, text, replacement }],
  };
}

const [doubled, ended] = ['no count doubled', 'an ended record stays ended'];

testMutations([
  without(
    'receipts',
    counting(lasting),
    doubled,
    'receipts',
    'receiptOf(attempt.ticket, receipts)?.at',
    'undefined',
  ),
  without(
    'records that outlast their entry',
    counting(brief),
    doubled,
    'rules',
    'Math.max(lifeMs, terms.keepMs)',
    'Math.max(lifeMs, 1)',
  ),
  without(
    'a limit on trust',
    counting(late),
    doubled,
    'receipts',
    'attempt.elapsedMs > TRUSTED_FOR_MS',
    'false',
  ),
  without('a limit on late creation', codes(late), 'one winner', 'rules', 'seen.stamp === ABSENT', 'false'),
  without('a limit on late changes', logins(brief), ended, 'rules', 'return first.deadline', 'return 0'),
  without('checking a guess', logins(lasting), ended, 'updater', 'view !== guess', 'true'),
  without('giving way', distantWriter, 'nobody starves', 'turns', 'quietMs < BUSY_MS', 'false'),
]);
