import { type Mutation, testMutations } from './harness/mutants.ts';
import { closeCall, crowd, distantWaiter, locking, resends, runningOnce } from './locks-scenarios.ts';

const withClock = locking({ clock: 'store' });
const close = closeCall('store');
const clockless = locking({ clock: 'client' });
const once = runningOnce({ clock: 'store' });

function removing(name: string, scenario, breaks: string, file: string, text: string, replacement: string) {
  return {
    name,
    scenario,
    breaks,
    edits: [{ file: `locks/${file}.ts`, text, replacement }],
  } satisfies Mutation;
}

const fromReply = 'sentAt: runtime.monotonic(), sentAtWall: runtime.wall()';
const ELAPSED = 'runtime.monotonic() - this.#grant.sentAt,';

testMutations([
  removing(
    'no timer during a renewal',
    close,
    'timely signal',
    'lease',
    'this.#renew();\n    return leftMs;',
    'this.#renew();\n    return 1e6;',
  ),
  removing('no margin', close, 'one holder', 'rules', 'return leaseMs / 10;', 'return 0;'),
  removing(
    'a grant counts from its reply',
    close,
    'one holder',
    'table',
    'seen.stamp, sentAt, sentAtWall',
    `seen.stamp, ${fromReply}`,
  ),
  removing('a renewal counts from its reply', close, 'one holder', 'table', '...sent,', `${fromReply},`),
  removing('no wall clock', withClock, 'one holder', 'lease', 'runtime.wall() - this.#grant.sentAtWall', '0'),
  removing('no monotonic clock', withClock, 'one holder', 'lease', ELAPSED, '0,'),
  {
    name: 'a late grant is used',
    scenario: withClock,
    breaks: 'valid grant',
    edits: [
      { file: 'locks/contender.ts', text: '!lease.loss && ', replacement: '' },
      { file: 'locks/running.ts', text: 'if (lease.remainingMs === 0) {', replacement: 'if (false) {' },
    ],
  },
  removing(
    'attempts share a token',
    withClock,
    'one holder',
    'bids',
    'token: randomToken()',
    "token: 'same'",
  ),
  removing('one lock gets a token twice', withClock, 'one holder', 'bids', 'this.#names.has(name)', 'false'),
  removing(
    'any grant passes for its own',
    withClock,
    'one holder',
    'rules',
    "found?.token === own.token && found.fence === own.fence && found.state !== 'free'",
    'found !== undefined',
  ),
  removing(
    "a client's clock ends a lease",
    clockless,
    'one holder',
    'rules',
    "evidence.clock === 'client' && !isFree",
    'false',
  ),
  removing(
    'a renewal does not restart the watch',
    clockless,
    'one holder',
    'table',
    'known?.stamp === stamp',
    'known',
  ),
  removing(
    'records expire without a clock',
    clockless,
    'rising fence',
    'rules',
    'Number.POSITIVE_INFINITY',
    'RETENTION_MS',
  ),
  removing(
    'a fence ignores the time',
    locking({ clock: 'store', losesData: true }),
    'rising fence',
    'rules',
    "clock === 'store' ? -next : next",
    'next',
  ),
  removing(
    'a fence ignores the one before',
    locking({ clock: 'store', clockStepsBack: true }),
    'rising fence',
    'rules',
    'previous?.fence ?? 0',
    '0',
  ),
  removing('once does not look again', once, 'runs once', 'once', 'if (hasSucceeded(seen))', 'if (false)'),
  removing(
    'once records interrupted work',
    once,
    'skips only after a success',
    'once',
    'lease.remainingMs === 0 && lease.loss',
    'false',
  ),
  removing(
    'a release reserves nothing',
    crowd,
    'none starves',
    'table',
    'rules.released(record, successor)',
    'rules.released(record, undefined)',
  ),
  removing(
    'a holder never looks unasked',
    distantWaiter,
    'none starves',
    'rules',
    'streak >= MAX_STREAK',
    'false',
  ),
  removing(
    'a resent release is not recognised',
    resends,
    'no false alarm',
    'rules',
    '!!found?.cleanSince &&',
    'false &&',
  ),
  removing(
    'a resent grant is not recognised',
    resends,
    'no false alarm',
    'table',
    'if (record?.token === token)',
    'if (record && seen.wrote)',
  ),
]);
