import { createHash } from 'node:crypto';
import type { World } from './world.ts';

/** Spreads names over `variant.shards` servers, each of which can fall silent on its own. */
export class Shards {
  readonly #world: World;
  readonly #silences = new Map<number, { until: number; drops: boolean }>();
  #layout = 0;

  constructor(world: World) {
    this.#world = world;
  }

  of(name: string): number {
    const { shards } = this.#world.variant;
    return shards === 1 ? 0 : createHash('sha1').update(`${this.#layout} ${name}`).digest()[0] % shards;
  }

  /** What reaches the shard meanwhile is dropped, or carried out when the silence ends. */
  silence(shard: number, ms: number, drops: boolean): void {
    const until = Math.max(this.#silences.get(shard)?.until ?? 0, this.#world.now + ms);
    this.#silences.set(shard, { until, drops });
  }

  /** Names move to other shards, and their records with them. */
  reshard(): void {
    this.#layout++;
  }

  /** Runs `step` on the shard that holds `name`. */
  reach(name: string, step: () => void): void {
    const { now, scheduler, random } = this.#world;
    const silence = this.#silences.get(this.of(name));
    if (!silence || silence.until <= now) step();
    else if (!silence.drops)
      scheduler.after(silence.until - now + random.next(), () => this.reach(name, step));
  }
}
