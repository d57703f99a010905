import { onTestFinished } from 'vitest';
import { startChild } from '../support/child.ts';

/** A cache in a child process, which is killed after the test. */
export async function remoteCache(description: unknown, options: object, skewMs = 0) {
  const child = startChild(new URL('./cache.worker.ts', import.meta.url), {
    args: [JSON.stringify({ description, options, skewMs })],
  });
  onTestFinished(() => child.kill().then(() => {}));
  let lastId = 0;
  const resultOf = async (id: number) =>
    (await child.next((message) => message.id === id && 'result' in message)).result;
  await resultOf(0);
  return {
    child,
    call(call: string, ...args: unknown[]) {
      child.send({ id: ++lastId, call, args });
      return resultOf(lastId);
    },
  };
}
