import { describe, expect, onTestFinished, test } from 'vitest';
import { LeaseCache, type Store } from '../../src/index.ts';
import { gate } from '../support/gate.ts';
import { uniquePrefix } from '../support/stores.ts';
import { HOUR_MS } from './records.ts';

export function cacheOn(store: Store, prefix: string, options = {}) {
  const cache = new LeaseCache({ store, prefix, ttlMs: 60_000, storeTimeoutMs: 20_000, ...options });
  onTestFinished(() => cache.close());
  return cache;
}

export function testAwkwardKeys(open: () => Store) {
  test('awkward keys stay distinct and an oversized value is reported, among ordinary reads', async () => {
    const store = open();
    const errors: string[] = [];
    const cache = cacheOn(store, uniquePrefix('a b'), { onError: (error) => errors.push(error.code) });
    const long = 'k'.repeat(5000);
    const awkward = ['a b', 'a\r\nflush_all\r\n', '語'.repeat(200), '語'.repeat(100), `${long}1`, `${long}2`];
    const keys = [
      ...awkward,
      "'; --",
      '$1 $& \\',
      '\0',
      ...Array.from({ length: 30 }, (_, i) => `plain${i}`),
    ];
    const huge = 'é'.repeat(store.maxDataBytes / 2 + 1);
    for (const expected of ['filled', 'hit']) {
      const [big, ...reads] = await Promise.all([
        cache.read('huge', () => huge),
        ...keys.map((key) => cache.read(key, () => `END\r\n${key}`)),
      ]);
      expect([big.source, big.value === huge]).toEqual(['uncached', true]);
      expect(reads).toMatchObject(keys.map((key) => ({ source: expected, value: `END\r\n${key}` })));
    }
    expect(new Set(errors)).toEqual(new Set(['VALUE_TOO_LARGE']));
  });
}

/** `open` gives a store whose client's clock is that far ahead. */
export function testClocksApart(open: (aheadMs: number) => Store, hasScan: boolean) {
  const changes = {
    invalidate: (cache) => cache.invalidate('price'),
    invalidateTags: (cache) => cache.invalidateTags(['prices']),
    write: (cache) => cache.write('price', async () => {}),
    ...(hasScan && { clear: (cache) => cache.clear() }),
  };
  const options = { tags: ['prices'] };

  describe.each([HOUR_MS, -HOUR_MS])("with the writer's clock %i ms ahead of the reader's", (aheadMs) => {
    function pair() {
      const prefix = uniquePrefix();
      return [cacheOn(open(0), prefix), cacheOn(open(aheadMs), prefix)];
    }

    test.each(Object.entries(changes))(
      '%s keeps a running load from caching its price',
      async (_, change) => {
        const [reader, writer] = pair();
        const loading = gate();
        const slow = reader.read('price', () => loading.wait().then(() => 100), options);
        await loading.reached;
        await change(writer);
        loading.open();
        expect((await slow).value).toBe(100);
        expect(await reader.get('price', () => 120, options)).toBe(120);
        expect(await writer.get('price', () => 120, options)).toBe(120);
      },
    );

    test.each(Object.entries(changes))('%s removes a cached price', async (_, change) => {
      const [reader, writer] = pair();
      await reader.get('price', () => 100, options);
      expect(await reader.get('price', () => 0, options)).toBe(100);
      await change(writer);
      expect(await reader.get('price', () => 120, options)).toBe(120);
    });
  });
}
