import { describe, test } from 'vitest';
import { memoryStore } from '../../src/stores/in-process/store.ts';
import { storeChecks } from '../../src/testing.ts';

describe('the in-process store', () => {
  const store = memoryStore();
  for (const { name, run } of storeChecks({ open: () => store, scan: true, bus: true })) test(name, run);
});
