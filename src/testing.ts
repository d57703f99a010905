export { type StoreCheck, storeChecks } from './testing/checks.ts';
export type { StoreUnderTest } from './testing/trial.ts';
