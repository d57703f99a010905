/**
 * A time on the store's clock, inside a record. A writer cannot know when its write will land, so it puts
 * down new times as distances from that landing (negative numbers), and readers make them absolute.
 */
export type Moment = number;

/** `ms` after the store writes the record that holds this moment. */
export function afterWrite(ms: number): Moment {
  return -1 - ms;
}

export function absolute(moment: Moment, writtenAt: number): number {
  return moment < 0 ? writtenAt - 1 - moment : moment;
}
