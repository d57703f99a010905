import calculateSlot from 'cluster-key-slot';
import { messageOf } from '../../errors.ts';

export const SLOT_COUNT = 16_384;

export type SlotRange = readonly [first: number, last: number];

export function slotOf(key: string): number {
  return calculateSlot(key);
}

/** The slots of each shard in a CLUSTER NODES reply, in an order that every node agrees on. */
export function shardsIn(nodes: string): SlotRange[][] {
  const rangesIn = (line: string): SlotRange[] =>
    line
      .split(' ')
      .slice(8)
      .filter((field) => /^\d/.test(field))
      .map((field) => field.split('-').map(Number))
      .map(([first = 0, last = first]) => [first, last]);
  return nodes
    .split('\n')
    .map(rangesIn)
    .filter((ranges) => ranges.length > 0)
    .sort((a, b) => (a[0] as SlotRange)[0] - (b[0] as SlotRange)[0]);
}

/** A cluster refuses a script whose declared keys are in several slots, before it runs. */
export function isCrossSlot(error: unknown): boolean {
  return /CROSSSLOT/i.test(messageOf(error));
}

/** While a slot moves, its keys may be on two nodes and can only be reached one by one. */
export function isSplitSlot(error: unknown): boolean {
  return /TRYAGAIN/i.test(messageOf(error));
}
