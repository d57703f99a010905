import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../programs.mjs';

/** Maps each public entry point, and nothing else, to its source, so that no build is needed. */
function entryPoints() {
  const { name, exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  return Object.fromEntries(
    Object.entries(exports)
      .filter(([, target]) => target.default)
      .map(([subpath, target]) => [
        join(name, subpath),
        [join(root, target.default.replace(/dist\/(.*)\.js$/, 'src/$1.ts'))],
      ]),
  );
}

function tsconfig() {
  return {
    extends: join(root, 'tsconfig.json'),
    compilerOptions: {
      noEmit: true,
      rootDir: root,
      moduleDetection: 'force',
      paths: entryPoints(),
      // Examples are an application's code: the library's own stricter rules do not apply.
      declaration: false,
      isolatedDeclarations: false,
      erasableSyntaxOnly: false,
      experimentalDecorators: true,
      noUnusedLocals: false,
      noUnusedParameters: false,
    },
    include: ['*.ts', join(root, 'scripts/docs/ambient.ts')],
  };
}

/** Compiles each example as a module of its own. Gives tsc's errors, placed in the Markdown. */
export function exampleErrors(pages) {
  const examples = pages.flatMap(({ path, examples }) => examples.map((example) => ({ path, ...example })));
  // Inside the checkout, so that the examples' imports find its node_modules.
  mkdirSync(join(root, '.cache'), { recursive: true });
  const dir = mkdtempSync(join(root, '.cache', 'docs-'));
  try {
    for (const [index, { code }] of examples.entries()) writeFileSync(join(dir, `example-${index}.ts`), code);
    writeFileSync(join(dir, 'tsconfig.json'), JSON.stringify(tsconfig()));
    const tsc = join(root, 'node_modules/.bin/tsc');
    const result = spawnSync(tsc, ['-p', dir, '--pretty', 'false'], { cwd: root, encoding: 'utf8' });
    if (result.status === 0) return [];
    if (!result.stdout) return [`tsc failed: ${result.error ?? result.signal ?? result.stderr}`];
    return result.stdout
      .trim()
      .split(/\n(?=\S)/)
      .map((error) =>
        error.replace(/^\S*example-(\d+)\.ts\((\d+),\d+\)/, (_match, index, line) => {
          return `${examples[index].path}:${examples[index].line + Number(line) - 1}`;
        }),
      );
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}
