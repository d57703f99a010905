import { expect, onTestFinished, test } from 'vitest';
import { startChild } from '../support/child.ts';

test.each([
  ['leaves the member list, finishes its calls, and is collected whole', 'used'],
  ['is collected if it never read, though its onError refers to it', 'unused'],
])('a cache that is dropped without close %s', async (_, scenario) => {
  const script = new URL('./dropped.worker.ts', import.meta.url);
  const child = startChild(script, { args: [scenario], execArgv: ['--expose-gc'] });
  onTestFinished(async () => void (await child.kill()));
  expect(await child.next()).toBe('done');
  expect(child.output()).toBe('');
});
