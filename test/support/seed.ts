const defaultSeed = 1989;

function readSeed(text: string | undefined): number {
  if (!text) return defaultSeed;
  if (/^\d+$/.test(text) && Number(text) < 2 ** 32) return Number(text);
  throw new Error(`LEASEKIT_SEED must be a whole number below 2^32, not "${text}"`);
}

/** The seed of this run: LEASEKIT_SEED, or a fixed default. Printed on import. */
export const seed: number = readSeed(process.env.LEASEKIT_SEED);
console.error(`LEASEKIT_SEED=${seed}`);

export interface Random {
  /** In [0, 1). */
  next(): number;
  /** A whole number from `min` to `max`, both included. */
  int(min: number, max: number): number;
  chance(probability: number): boolean;
  pick<T>(items: readonly T[]): T;
}

/** A repeatable generator: a counter, scrambled by MurmurHash3's finaliser. */
export function createRandom(start: number = seed): Random {
  let counter = start;
  function next() {
    counter = (counter + 0x9e3779b9) | 0;
    let bits = Math.imul(counter ^ (counter >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }
  const int = (min: number, max: number) => min + Math.floor(next() * (max - min + 1));
  return {
    next,
    int,
    chance: (probability) => next() < probability,
    pick: (items) => items[int(0, items.length - 1)],
  };
}
