import { seed as baseSeed } from '../../support/seed.ts';
import * as leasekit from './product.ts';
import { type Violation, World } from './world.ts';

/** The package's names: the real ones, or those of a copy with a guard taken out. */
export type Product = typeof leasekit;

/** Takes its classes from `product` and all its randomness from `world`, and reports through `world.fail`. */
export type Scenario = (world: World, product: Product) => Promise<void>;

const LIMIT_MS = 24 * 3_600_000;

/** Runs one seed. An exception, a deadlock and an unhandled rejection are violations too. */
export async function simulate(seed: number, scenario: Scenario, product = leasekit): Promise<Violation[]> {
  const world = new World(seed);
  const describe = (error) => String(error?.stack ?? error);
  const onRejection = (error) => world.fail('no unhandled rejection', describe(error));
  process.on('unhandledRejection', onRejection);
  await world.scheduler
    .run(() => scenario(world, product), LIMIT_MS)
    .catch((error) => world.fail('scenario', describe(error)));
  process.off('unhandledRejection', onRejection);
  return world.violations;
}

/** `count` fixed seeds, times LEASEKIT_SIMULATION_SCALE; or LEASEKIT_SEED alone. */
export function seeds(count: number): number[] {
  if (process.env.LEASEKIT_SEED) return [baseSeed];
  const scale = Number(process.env.LEASEKIT_SIMULATION_SCALE || 1);
  if (!(scale > 0 && scale < 1e6)) throw new Error('LEASEKIT_SIMULATION_SCALE must be a positive number');
  return Array.from({ length: Math.ceil(count * scale) }, (_, index) => index + 1);
}

/** The time-out for a test that calls `explore`. */
export const exploreTimeoutMs = 120_000 * Math.max(1, Number(process.env.LEASEKIT_SIMULATION_SCALE) || 1);

/** Throws at the first seed that breaks a promise, and says how to replay it. */
export async function explore(count: number, scenario: Scenario): Promise<void> {
  for (const seed of seeds(count)) {
    const violations = await simulate(seed, scenario);
    if (violations.length === 0) continue;
    const lines = violations.slice(0, 5).map(({ promise, detail }) => `  ${promise}: ${detail}`);
    throw new Error([`Replay with LEASEKIT_SEED=${seed} LEASEKIT_TRACE=1`, ...lines].join('\n'));
  }
}
