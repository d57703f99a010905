import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { compileFunction } from 'node:vm';
import { transformSync } from 'esbuild';
import * as leasekit from '../../src/index.ts';

const require = createRequire(import.meta.url);

/** Runs the first example under a heading of a page in docs/, and gives its exports. */
export function runExample(page: string, heading: string, connection?: object) {
  const text = readFileSync(new URL(`../../docs/${page}`, import.meta.url), 'utf8');
  const source = text.split(`## ${heading}\n`)[1].split('```ts\n')[1].split('```')[0];
  const { code } = transformSync(source, { loader: 'ts', format: 'cjs' });
  const module = { exports: {} };
  const load = (name) => (name === 'leasekit' ? leasekit : require(name));
  compileFunction(code, ['module', 'require', 'connection'])(module, load, connection);
  return module.exports;
}
