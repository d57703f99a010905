import type { Entry, TagVersions } from './entry.ts';

/** The part of a record that is stored as JSON. A plain value, freshly filled, has none. */
export interface Extras extends Omit<Entry, 'value'> {
  /** Present once the record has been rewritten since the fill. */
  filledAt?: number | undefined;
  shape?: string | undefined;
  tags?: TagVersions | undefined;
}

type Check = (field: unknown) => boolean;

const text: Check = (field) => typeof field === 'string';
const number: Check = (field) => Number.isFinite(field);
const listOf =
  (item: Check): Check =>
  (field) =>
    Array.isArray(field) && field.every(item);
const marker = (fields: Record<string, Check> = {}): Check => {
  const checks = Object.entries({ until: number, ...fields });
  return (field) => checks.every(([name, check]) => check((field as Record<string, unknown> | null)?.[name]));
};
const tags = listOf((pair) => listOf(text)(pair) && (pair as unknown[]).length === 2);
const writers = listOf(marker({ id: text }));

const FIELDS = new Map<string, Check>(
  Object.entries({
    filledAt: number,
    shape: text,
    tags,
    stale: marker({ forMs: number }),
    backoff: marker(),
    lease: marker({ id: text, tags }),
    writers,
    floor: marker({ version: (field) => text(field) && !Number.isNaN(Number(field)) }),
    unversioned: marker(),
    changed: marker({ lagMs: number }),
    cooldown: marker(),
  } satisfies Record<keyof Extras, Check>),
);

// Runs of records share their extras: every new lease, and every value of one shape.
let lastJson = '{}';
let lastExtras: Extras = {};

/** `undefined` if the text is damaged. */
export function parseExtras(json: string): Extras | undefined {
  if (json === lastJson) return lastExtras;
  try {
    const extras: Extras = JSON.parse(json);
    if (json[0] !== '{') return undefined;
    for (const name in extras) if (!FIELDS.get(name)?.(extras[name as keyof Extras])) return undefined;
    lastJson = json;
    lastExtras = extras;
    return extras;
  } catch {
    return undefined;
  }
}
