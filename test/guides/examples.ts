import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readPage } from '../../scripts/docs/page.mjs';
import { root } from '../../scripts/programs.mjs';

export function examplesOf(page: string): string[] {
  return readPage(join(root, 'docs', page)).examples.map(({ code }) => code);
}

/** Runs code as a new module, inside the checkout so that its imports resolve. */
export async function importCode(code: string) {
  mkdirSync(join(root, '.cache'), { recursive: true });
  const dir = mkdtempSync(join(root, '.cache', 'guide-'));
  try {
    writeFileSync(join(dir, 'example.ts'), code);
    return await import(join(dir, 'example.ts'));
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

/** Runs the page's one example that contains `text`. The names that it takes for granted must be globals. */
export function importExample(page: string, text: string) {
  const found = examplesOf(page).filter((code) => code.includes(text));
  if (found.length !== 1) throw new Error(`${page} has ${found.length} examples with: ${text}`);
  return importCode(found[0]);
}
