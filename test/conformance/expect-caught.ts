import { AssertionError } from 'node:assert';
import { expect } from 'vitest';
import { type StoreUnderTest, storeChecks } from '../../src/testing.ts';

function checkNamed(part: string, subject: StoreUnderTest) {
  const checks = storeChecks(subject).filter(({ name }) => name.includes(part));
  expect(checks).toHaveLength(1);
  return checks[0];
}

/** The one check with `part` in its name passes the sound store and fails the broken one. */
export async function expectCaught(part: string, sound: StoreUnderTest, broken: StoreUnderTest) {
  await checkNamed(part, sound).run();
  await expect(checkNamed(part, broken).run()).rejects.toBeInstanceOf(AssertionError);
}
