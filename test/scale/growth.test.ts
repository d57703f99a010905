import { test } from 'vitest';
import { describeStores, uniquePrefix } from '../support/stores.ts';
import { scenarios } from './growth/scenarios.ts';
import { World } from './growth/world.ts';

const MAX_SIZE = 4500;

describeStores(
  'large work gives the right values and counts',
  ({ open }) => {
    test.each(scenarios)('$name', async ({ prepare, usual }) => {
      const world = new World([await open(), await open()], uniquePrefix(), true);
      try {
        const work = await prepare(world, Math.min(usual, MAX_SIZE));
        await work();
      } finally {
        await world.close();
      }
      world.assertNothingAbsorbed();
    });
  },
  ({ name }) => name === 'redis' || name === 'in-process',
);
