// Compiles the TypeScript examples and follows the relative links of the Markdown files given as
// arguments, or of README.md and docs/. Names that examples may take for granted are in ambient.ts.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fail } from '../run.mjs';
import { exampleErrors } from './examples.mjs';
import { linkErrors } from './links.mjs';
import { readPage } from './page.mjs';

function manual() {
  const files = readdirSync('docs', { recursive: true }).filter((file) => file.endsWith('.md'));
  return ['README.md', ...files.sort().map((file) => join('docs', file))];
}

const paths = process.argv.length > 2 ? process.argv.slice(2) : manual();
const absent = paths.find((path) => !existsSync(path));
if (absent) fail(`${absent}: no such file`);

const pages = paths.map(readPage);
const errors = [...exampleErrors(pages), ...pages.flatMap(linkErrors)];
if (errors.length > 0) fail(errors.join('\n'));
const count = (kind) => pages.flatMap((page) => page[kind]).length;
console.log(`Checked ${count('examples')} examples and ${count('links')} links in ${pages.length} pages.`);
