import { expect, test } from 'vitest';
import { startChild } from '../support/child.ts';

async function overfill(job: { limits: object; count: number; text: string }) {
  const script = new URL('./in-process-heap.worker.ts', import.meta.url);
  const child = startChild(script, { args: [JSON.stringify(job)], execArgv: ['--expose-gc'] });
  const result = await child.next<{ heaps: number[]; size: number }>();
  await child.exited;
  return result;
}

test('the heap of a full store stays level while it evicts', async () => {
  const { heaps, size } = await overfill({ limits: { maxEntries: 60_000 }, count: 60_000, text: 'x' });
  expect(size).toBe(60_000);
  // V8 enlarges a map's table once, when deletes begin.
  expect(Math.max(...heaps) / heaps[1]).toBeLessThan(1.05);
});

test.each(['x', '語'])('maxBytes bounds the heap, and is mostly used, with text of %s', async (text) => {
  // Large enough that the megabyte or so that the process gains besides the records is within the margin.
  const maxBytes = 2 ** 26;
  const { heaps } = await overfill({ limits: { maxBytes }, count: 80_000, text });
  expect(Math.max(...heaps)).toBeLessThan(maxBytes * 1.05);
  expect(heaps.at(-1)).toBeGreaterThan(maxBytes * 0.8);
});
