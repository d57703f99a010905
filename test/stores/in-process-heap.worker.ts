// Overfills a store several times, and sends the heap that it takes after each.
import { UNGUARDED } from '../../src/store/contract.ts';
import { memoryStore } from '../../src/stores/in-process/store.ts';
import { heapAfterGc } from '../scale/usage.ts';

const { limits, count, text } = JSON.parse(process.argv[2]);
const before = heapAfterGc();
const store = memoryStore(limits);
const heaps = [];
for (let id = 1; id <= 4 * count; id++) {
  // Joined from pieces, as a record is, and one of them is cut from a text that must not be kept.
  const data = `${id},${`${id}${text.repeat(1000)}`.slice(0, 200)}`;
  await store.swap([{ name: `shop:c#product:${id}`, expected: UNGUARDED, draft: { data, ttlMs: 600_000 } }]);
  if (id % count === 0) heaps.push(heapAfterGc() - before);
}
process.send({ heaps, size: store.size }, () => process.disconnect());
