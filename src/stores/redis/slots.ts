import calculateSlot from 'cluster-key-slot';
import { messageOf } from '../../errors.ts';
import type { Result } from '../../store/contract.ts';
import { sendByShard } from '../shards.ts';

export function slotOf(key: string): number {
  return calculateSlot(key);
}

/** A script can reach only one slot, so a batch is sent as one request for each. */
export function sendBySlot<Item>(
  items: readonly Item[],
  keyOf: (item: Item) => string,
  send: (items: Item[]) => Promise<Result[]>,
): Promise<Result[]> {
  const sendPart = (part: Item[]): Promise<Result[]> => {
    if (part.length === 1) return send(part);
    return send(part).catch((error) => {
      // While a slot moves, its keys may be on two nodes and can only be reached one by one.
      if (!/TRYAGAIN/i.test(messageOf(error))) throw error;
      return sendByShard(part, keyOf, send);
    });
  };
  return sendByShard(items, (item) => slotOf(keyOf(item)), sendPart);
}
