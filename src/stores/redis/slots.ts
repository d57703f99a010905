import calculateSlot from 'cluster-key-slot';
import { messageOf } from '../../errors.ts';
import type { Result } from '../../store/contract.ts';

export function slotOf(key: string): number {
  return calculateSlot(key);
}

/** Sends a batch as one request for each slot, all at once. A request that fails, fails its names alone. */
export async function sendBySlot<Item>(
  items: readonly Item[],
  keyOf: (item: Item) => string,
  send: (items: Item[]) => Promise<Result[]>,
): Promise<Result[]> {
  const results = new Array<Result>(items.length);
  const sendPart = async (places: number[]): Promise<unknown> => {
    try {
      const part = await send(places.map((place) => items[place] as Item));
      for (const [index, place] of places.entries()) results[place] = part[index] as Result;
    } catch (cause) {
      // While a slot moves, its keys may be on two nodes and can only be reached one by one.
      if (places.length > 1 && /TRYAGAIN/i.test(messageOf(cause))) {
        return Promise.all(places.map((place) => sendPart([place])));
      }
      for (const place of places) results[place] = cause instanceof Error ? cause : new Error(String(cause));
    }
    return undefined;
  };
  const parts = new Map<number, number[]>();
  for (const [place, item] of items.entries()) {
    const slot = slotOf(keyOf(item));
    const part = parts.get(slot);
    if (part) part.push(place);
    else parts.set(slot, [place]);
  }
  await Promise.all(Array.from(parts.values(), sendPart));
  return results;
}
