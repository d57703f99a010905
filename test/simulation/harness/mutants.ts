import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { compileFunction } from 'node:vm';
import { build, type Plugin } from 'esbuild';
import { expect, test } from 'vitest';
import * as runtime from '../../../src/common/runtime.ts';
import { type Product, type Scenario, simulate } from './run.ts';

export interface Edit {
  /** Relative to src/. */
  readonly file: string;
  /** Must occur exactly once in the file. */
  readonly text: string;
  readonly replacement: string;
}

/** One guard of the production code, and how to take it out. */
export interface Mutation {
  readonly name: string;
  readonly edits: readonly Edit[];
  readonly scenario: Scenario;
  /** The promise that must then be broken. */
  readonly breaks: string;
  /** Seeds from 1 up to this one are tried, so that a change of timing does not lose the catch. Default 200. */
  readonly seeds?: number;
}

const src = fileURLToPath(new URL('../../../src/', import.meta.url));
const require = createRequire(import.meta.url);
const SHARED_RUNTIME = 'shared-runtime';

/** A copy of the package, in memory, with the edits made. */
export async function loadMutant(edits: readonly Edit[]): Promise<Product> {
  const sources = new Map<string, string>();
  for (const { file, text, replacement } of edits) {
    const path = join(src, file);
    const pieces = (sources.get(path) ?? (await readFile(path, 'utf8'))).split(text);
    if (pieces.length !== 2) throw new Error(`src/${file} holds this ${pieces.length - 1} times: ${text}`);
    sources.set(path, pieces.join(replacement));
  }
  const mutate: Plugin = {
    name: 'mutate',
    setup(bundler) {
      // The copy must know the same RUNTIME symbol as the simulated processes.
      bundler.onResolve({ filter: /\/runtime\.ts$/ }, () => ({ path: SHARED_RUNTIME, external: true }));
      bundler.onLoad({ filter: /\.ts$/ }, ({ path }) =>
        sources.has(path) ? { contents: sources.get(path), loader: 'ts' } : undefined,
      );
    },
  };
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL('./product.ts', import.meta.url))],
    bundle: true,
    write: false,
    format: 'cjs',
    platform: 'node',
    target: 'node20',
    packages: 'external',
    logLevel: 'silent',
    plugins: [mutate],
  });
  const module = { exports: {} };
  const load = (name: string) => (name === SHARED_RUNTIME ? runtime : require(name));
  compileFunction(outputFiles[0].text, ['module', 'require'])(module, load);
  return module.exports as Product;
}

/** One test for each mutation: some seed breaks the promise without the guard, and keeps it with the guard. */
export function testMutations(mutations: readonly Mutation[]): void {
  for (const { name, edits, scenario, breaks, seeds = 200 } of mutations) {
    test(`${name}: breaks "${breaks}"`, { timeout: 120_000 }, async () => {
      const mutant = await loadMutant(edits);
      const broken = new Set<string>();
      let seed = 0;
      while (!broken.has(breaks) && seed < seeds) {
        for (const { promise } of await simulate(++seed, scenario, mutant)) broken.add(promise);
      }
      expect([...broken]).toContain(breaks);
      expect(await simulate(seed, scenario), `seed ${seed} with the guard in place`).toEqual([]);
    });
  }
}
