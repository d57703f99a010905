import type { TcpProxy } from '../../support/proxy.ts';
import type { Random } from '../../support/seed.ts';
import type { Worker } from '../crew.ts';
import type { FaultName, Setup } from '../plan.ts';
import type { Access } from '../worker/connect.ts';

/** What a fault may use. */
export interface Scene {
  readonly setup: Setup;
  readonly random: Random;
  readonly workers: readonly Worker[];
  readonly proxies: readonly TcpProxy[];
  /** Starts a new worker in place of one that was killed. */
  replace(worker: Worker): Promise<void>;
  /** Tells the judge that one of the manual's edges applies while `work` runs. */
  atEdge(edge: 'loss' | 'skew', work: () => Promise<unknown>): Promise<void>;
}

/**
 * Strikes, and resolves as soon as the store could serve again. It may give a function that finishes the
 * repairs, which runs once the workers have recovered.
 */
// biome-ignore lint/suspicious/noConfusingVoidType: most faults leave nothing to repair
export type Fault = (scene: Scene) => Promise<void | (() => Promise<unknown>)>;
export type Faults = Partial<Record<FaultName, Fault>>;

/** A store's running servers, behind proxies, and the faults that are particular to them. */
export interface Site {
  readonly access: Access;
  readonly proxies: TcpProxy[];
  readonly faults: Faults;
  stop(): Promise<void>;
}
