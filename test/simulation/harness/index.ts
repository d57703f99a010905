export {
  badNetwork,
  type Fault,
  type FaultKind,
  injectFaults,
  PROCESS_FAULTS,
  SERVER_FAULTS,
  SHARD_FAULTS,
} from './faults.ts';
export type { SimulatedProcess } from './process.ts';
export { explore, exploreTimeoutMs, type Product, type Scenario, seeds, simulate } from './run.ts';
export type { Violation, World } from './world.ts';
