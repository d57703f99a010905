import { expect, onTestFinished, test, vi } from 'vitest';
import { memoryStore } from '../../src/index.ts';
import { Acknowledgements } from '../../src/memory-tier/acknowledgements.ts';
import { cacheOn, warm } from '../cache/helpers.ts';

const LIVE_MEMBERS = 4;
const INVALIDATIONS = 100;

test('waits for a dead member are not checked again at each acknowledgement of the others', async () => {
  const store = memoryStore();
  const open = () => cacheOn(store, { prefix: 'p', memory: true });
  await Promise.all(Array.from({ length: LIVE_MEMBERS }, () => warm(open(), 'k', 1)));
  const writer = open();
  await writer.invalidate('k');

  const announce = store.bus.announce.bind(store.bus);
  vi.spyOn(store.bus, 'announce').mockImplementation(async (...args) => {
    const audience = await announce(...args);
    return { ...audience, members: [...audience.members, { id: 'dead', leftMs: 1000 }] };
  });
  const lookUps = vi.spyOn(Acknowledgements.prototype, 'of');
  onTestFinished(() => lookUps.mockRestore());
  const pending = [];
  for (let i = 0; i < INVALIDATIONS; i++) {
    pending.push(writer.invalidate(`k${i}`));
    // Those of one tick would share an announcement.
    await new Promise(setImmediate);
  }
  await Promise.all(pending);

  const members = LIVE_MEMBERS + 1;
  expect(lookUps.mock.calls.length).toBeGreaterThan(INVALIDATIONS * members);
  expect(lookUps.mock.calls.length).toBeLessThan(INVALIDATIONS * members * members * 3);
});
