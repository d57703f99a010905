import { afterEach, expect, test, vi } from 'vitest';
import { memoryStore } from '../../src/index.ts';
import { cacheOn } from '../cache/helpers.ts';
import { importExample } from './examples.ts';

afterEach(() => vi.unstubAllGlobals());

async function recipeOver(fetch) {
  vi.stubGlobal('cache', cacheOn(memoryStore()));
  vi.stubGlobal('fetch', fetch);
  return (await importExample('integrations.md', 'function getPrice')).getPrice;
}

test('Next.js: each URL has its own entry', async () => {
  const fetch = vi.fn(async (url) => Response.json(url));
  const getPrice = await recipeOver(fetch);
  expect([await getPrice('/a'), await getPrice('/b'), await getPrice('/a')]).toEqual(['/a', '/b', '/a']);
  expect(fetch).toHaveBeenCalledTimes(2);
});

test('Next.js: the body of an error is not cached', async () => {
  const replies = [Response.json({ error: 'busy' }, { status: 503 }), Response.json(5)];
  const getPrice = await recipeOver(async () => replies.shift());
  await expect(getPrice('/a')).rejects.toThrow(/503/);
  expect(await getPrice('/a')).toBe(5);
});
