import assert from 'node:assert/strict';
import { checkFunction, checkOptionNames } from '../common/checks.ts';
import { batchChecks } from './batch-checks.ts';
import { busChecks } from './bus-checks.ts';
import { contentChecks } from './content-checks.ts';
import { contentionChecks } from './contention-checks.ts';
import { expiryChecks } from './expiry-checks.ts';
import { clockChecks, foreignChecks, resendChecks } from './fault-checks.ts';
import { memberChecks } from './member-checks.ts';
import { recordChecks } from './record-checks.ts';
import { restartChecks } from './restart-checks.ts';
import { scanChecks } from './scan-checks.ts';
import { type Checks, type StoreUnderTest, Trial } from './trial.ts';

export interface StoreCheck {
  readonly name: string;
  /** Rejects if the store breaks the contract. Takes a few seconds at most when it passes. */
  run(): Promise<void>;
}

const optionalChecks = {
  scan: scanChecks,
  bus: { ...busChecks, ...memberChecks },
  openResending: resendChecks,
  restart: restartChecks,
  plantForeign: foreignChecks,
  withClockAhead: clockChecks,
};

const declarationChecks: Checks = {
  async 'describes itself'({ store, subject }) {
    assert.match(store.label, /\S/);
    assert.match(store.clock, /^(store|client)$/);
    assert.ok(Number.isInteger(store.maxBatch) && store.maxBatch >= 1, 'maxBatch must be at least 1.');
    assert.ok(
      Number.isInteger(store.maxDataBytes) && store.maxDataBytes > 0,
      'maxDataBytes must be positive.',
    );
    if (store.refusesLocks !== undefined) assert.match(store.refusesLocks, /^(?!because)\S/i);
    for (const part of ['scan', 'bus'] as const) {
      assert.equal(Boolean(store[part]), Boolean(subject[part]), `Pass ${part}: true if the store has one.`);
    }
  },
};

/**
 * The checks that a store must pass, for any test runner. Run them one at a time. Each works under a random
 * prefix of its own.
 */
export function storeChecks(subject: StoreUnderTest): StoreCheck[] {
  checkOptionNames(subject, ['open', ...Object.keys(optionalChecks)]);
  checkFunction('open option', subject.open);
  const chosen = Object.entries(optionalChecks).filter(([option]) => subject[option as keyof StoreUnderTest]);
  const always = [
    declarationChecks,
    recordChecks,
    batchChecks,
    contentChecks,
    expiryChecks,
    contentionChecks,
  ];
  return [...always, ...chosen.map(([, checks]) => checks)]
    .flatMap((checks) => Object.entries(checks))
    .map(([name, check]) => ({ name, run: async () => check(new Trial(subject, await subject.open())) }));
}
