/** Every key, with the tags of the shared rows that its value is built from. */
export const TAGS_OF = { k0: ['red'], k1: ['red', 'blue'], k2: ['blue'], k3: [], k4: [] };
export const KEYS = Object.keys(TAGS_OF);
export const TAGS = ['red', 'blue'];

export const keysWith = (tags: readonly string[]) =>
  KEYS.filter((key) => TAGS_OF[key].some((tag) => tags.includes(tag)));

/** The source of truth. A key's version is the number of its commits, plus one. */
export class Database {
  readonly #commitTimes = new Map<string, number[]>(KEYS.map((key) => [key, []]));

  commit(key: string, at: number): number {
    return this.#commitTimes.get(key).push(at) + 1;
  }

  versionAt(key: string, at: number): number {
    return this.#commitTimes.get(key).findLastIndex((committedAt) => committedAt <= at) + 2;
  }
}

/** A value that says where it came from. Every third holds a Date, which freezing cannot protect. */
export function makeRow(key: string, version: number, origin: string) {
  return { key, version, origin, items: [version], at: version % 3 === 0 ? new Date(version) : null };
}

export function describeRow({ key, version, origin, items, at }) {
  return { key, version, origin, digest: `${items} ${at instanceof Date ? at.getTime() : at}` };
}

/** What a careless caller does to its result. Nobody else may notice. */
export function scribbleOn(row): void {
  Reflect.set(row.items, 0, 'scribbled');
  row.at?.setTime?.(-1);
}
