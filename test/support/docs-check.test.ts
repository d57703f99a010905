import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { root } from '../../scripts/programs.mjs';

const page = [
  '# The `get` method',
  '[here](#the-get-method), [itself](page.md) and `[code](none.md)`',
  '',
  '[no file](none.md)',
  '',
  '[no heading](page.md#none)',
  '```ts',
  'const user = await db.findUser(1);',
  'const name: number = user.name;',
  '```',
  '- In a list:',
  '  ```ts',
  '  user.name;',
  "  await import('leasekit/index');",
  '  ```',
];

test('the docs check names the line of each bad example and link', () => {
  const cwd = mkdtempSync(join(tmpdir(), 'leasekit-docs-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  writeFileSync(join(cwd, 'page.md'), page.join('\r\n'));
  const script = join(root, 'scripts/docs/check.mjs');
  const { status, stderr } = spawnSync(process.execPath, [script, 'page.md'], { cwd, encoding: 'utf8' });
  expect(status).toBe(1);
  expect(stderr.match(/(?<=^page\.md:)\d+/gm)).toEqual(['9', '13', '14', '4', '6']);
});
