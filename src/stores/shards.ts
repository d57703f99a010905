import type { Result } from '../store/contract.ts';
import { asError } from './attempts.ts';

/** Sends a batch as one request for each shard, all at once. A request that fails, fails its names alone. */
export async function sendByShard<Item, Shard>(
  items: readonly Item[],
  shardOf: (item: Item) => Shard,
  send: (items: Item[], shard: Shard) => Promise<Result[]>,
): Promise<Result[]> {
  const parts = new Map<Shard, number[]>();
  for (const [place, item] of items.entries()) {
    const shard = shardOf(item);
    const part = parts.get(shard);
    if (part) part.push(place);
    else parts.set(shard, [place]);
  }
  const results = new Array<Result>(items.length);
  const sendPart = async ([shard, places]: [Shard, number[]]): Promise<void> => {
    const part = places.map((place) => items[place] as Item);
    try {
      const answers = await send(part, shard);
      for (const [index, place] of places.entries()) results[place] = answers[index] as Result;
    } catch (failure) {
      for (const place of places) results[place] = asError(failure);
    }
  };
  await Promise.all(Array.from(parts, sendPart));
  return results;
}
