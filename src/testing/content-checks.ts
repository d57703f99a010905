import assert from 'node:assert/strict';
import { answers, assertSameRecord, type Checks, draft, times } from './trial.ts';

const MAX_NAME_BYTES = 1024;
/** A store that takes more than this is checked at this size. */
const LARGEST_DATA_CHECKED = 16 * 2 ** 20;

/** Text that means something to a protocol, a query language or a collation. */
export const AWKWARD_TEXTS: readonly string[] = [
  ...[
    ' ',
    'a',
    'A',
    'a ',
    ' a',
    'a b',
    'a+b',
    'a%20b',
    '\u00e9',
    'e\u0301',
    '日本語',
    '😀',
    '\ufeff',
    '\ufffd',
  ],
  ...['\n', '\r\n', '\t', '\x01\x1f\x7f', '\u2028', 'a\r\nEND\r\n', 'NULL', 'null', '0', '-1', '1e3'],
  ...["'", '"', '`', '\\', '\\x00', '$1', '%', '_', '*', '?', '[a]', '(', ',', ';--', ':', '#', '|', '/..'],
  '__proto__',
];

/** Exactly `bytes` of UTF-8, mostly made of `character`. */
function textOf(bytes: number, character: string): string {
  const width = Buffer.byteLength(character);
  return character.repeat(Math.floor(bytes / width)) + 'x'.repeat(bytes % width);
}

export const contentChecks: Checks = {
  async 'keeps awkward names apart'(trial) {
    const room = MAX_NAME_BYTES - trial.prefix.length - 1;
    const longest = ['x', '語', ' '].flatMap((fill) => [`${textOf(room, fill)}1`, `${textOf(room, fill)}2`]);
    const names = [...AWKWARD_TEXTS, ...longest].map((text) => trial.prefix + text);
    await Promise.all(names.map((name, index) => trial.put(draft(`#${index}`), name)));
    const seen = await Promise.all(names.map((name) => trial.read(undefined, name)));
    assert.deepEqual(
      seen.map(({ data }) => data),
      times(names.length, (index) => `#${index}`),
    );
  },

  async 'gives awkward data back unchanged'(trial) {
    const everyByte = String.fromCodePoint(...times(0x17f, (index) => index + 1));
    const texts = [...AWKWARD_TEXTS, '{}', '{"a":[1]}', everyByte];
    const roundTrip = async (data: string, index: number): Promise<void> => {
      const name = `${trial.prefix}${index}`;
      assert.equal((await trial.read(draft(data), name)).data, data);
      const created = await trial.read(undefined, name);
      assert.equal(created.data, data);
      assert.equal((await trial.swap(created.stamp, draft(data + data), name)).data, data + data);
      assert.equal((await trial.read(undefined, name)).data, data + data);
    };
    await Promise.all(texts.map(roundTrip));
  },

  async 'holds maxDataBytes of any text under the longest name'(trial) {
    const name = trial.prefix + textOf(MAX_NAME_BYTES - trial.prefix.length, 'n');
    const bytes = Math.min(trial.store.maxDataBytes, LARGEST_DATA_CHECKED);
    for (const character of ['"', '語']) {
      const data = textOf(bytes, character);
      const written = await trial.put(draft(data, { ttlMs: 60_000 }), name);
      assertSameRecord(await trial.read(undefined, name), { ...written, data });
    }
  },

  async 'answers a batch of large records in full'(trial) {
    const { store } = trial;
    const names = trial.names(Math.min(store.maxBatch, 8));
    const texts = names.map((_, index) => textOf(Math.min(store.maxDataBytes, 350_000), String(index)));
    await Promise.all(names.map((name, index) => trial.put(draft(texts[index] as string), name)));
    const seen = await answers(store.read(names), names.length);
    assert.ok(
      seen.every(({ data }, index) => data === texts[index]),
      'A large record is missing or out of place.',
    );
  },
};
