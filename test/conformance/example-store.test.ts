import { describe, test } from 'vitest';
import { storeChecks } from '../../src/testing.ts';
import { runExample } from '../expiring/doc-example.ts';

describe("the manual's example store", () => {
  const store = runExample('writing-a-store.md', 'A complete example').mapStore();
  for (const { name, run } of storeChecks({ open: () => store })) test(name, run);
});
