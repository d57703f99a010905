import { describe, test } from 'vitest';
import { explore, exploreTimeoutMs } from './harness/index.ts';
import {
  closeCall,
  crowd,
  distantWaiter,
  leading,
  locking,
  manyNames,
  resends,
  runningOnce,
} from './locks-scenarios.ts';

const stores = {
  'a store with a clock': { clock: 'store' },
  'a store whose clock steps back': { clock: 'store', clockStepsBack: true },
  'a store that loses data': { clock: 'store', losesData: true },
  'a store without a clock': { clock: 'client' },
  'a store with shards': { clock: 'store', sharded: true },
} as const;

describe('simulated locks', { timeout: exploreTimeoutMs }, () => {
  for (const [name, conditions] of Object.entries(stores)) {
    test(`holders on ${name}`, () => explore(20, locking(conditions)));
    test(`leaders on ${name}`, () => explore(10, leading(conditions)));
  }
  test('once on a store with a clock', () => explore(30, runningOnce({ clock: 'store' })));
  test('once on a store without a clock', () => explore(30, runningOnce({ clock: 'client' })));
  test('a close call on a store with a clock', () => explore(20, closeCall('store')));
  test('a close call on a store without a clock', () => explore(20, closeCall('client')));
  test('a crowd takes turns', () => explore(10, crowd));
  test('a distant waiter is served', () => explore(10, distantWaiter));
  test('records run out, and fences still rise', () => explore(1, manyNames));
  test('resent requests lose no lease', () => explore(20, resends));
});
