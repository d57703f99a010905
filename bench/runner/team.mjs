import { startChild } from '../../test/support/child.ts';

const script = new URL('worker.mjs', import.meta.url);
const callTimeoutMs = 180_000;

function startMember() {
  const child = startChild(script, { execArgv: ['--expose-gc'] });
  return {
    kill: () => child.kill(),
    async call(method, ...args) {
      child.send({ method, args });
      const { result, error } = await child.next(undefined, callTimeoutMs);
      if (error) throw new Error(`${error}\n${child.output()}`.trim());
      return result;
    },
  };
}

/** The processes that run one contender on one row. Each answers one call at a time. */
export function startTeam(size) {
  const members = Array.from({ length: size }, startMember);
  return {
    members,
    all: (method, ...args) => Promise.all(members.map((member) => member.call(method, ...args))),
    stop: () => Promise.all(members.map((member) => member.kill())),
  };
}
