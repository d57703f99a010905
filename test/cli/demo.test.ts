import { stripVTControlCharacters } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { startRedis } from '../support/redis-server.ts';
import { installCommand } from './command.ts';

const { leasekit, start, startOnTerminal, project } = installCommand();

const tooWide = (text) =>
  stripVTControlCharacters(text)
    .split(/\r?\n/)
    .filter((line) => line.length > 80);

function expectTheDifference(text) {
  const figures = (pattern) =>
    [...text.matchAll(pattern)].map(([, figure]) => Number(figure.replace(',', '')));
  expect(figures(/(\d+) of 50 races/g)).toEqual([50, 0]);
  expect(figures(/(?:leases|leasekit) +([\d,]+) [█▏]/g)).toEqual([
    expect.toSatisfy((queries) => queries > 1),
    1,
  ]);
  expect(figures(/(\d+) of 200/g)).toEqual([expect.toSatisfy((stale) => stale > 0), 0]);
  expect(tooWide(text)).toEqual([]);
}

async function redisWithOneKey() {
  const server = await startRedis();
  onTestFinished(() => server.stop());
  await server.command('SET', 'theirs', 'kept');
  return server;
}

test('with no server and no client, into a pipe', async () => {
  const { code, stdout, stderr } = await leasekit(['demo'], {
    cwd: project(),
    env: { LEASEKIT_URL: 'not read' },
  });
  expect([code, stderr]).toEqual([0, '']);
  expect(stdout).not.toContain('\x1b');
  expectTheDifference(stdout);
});

test('on a Redis, which it leaves as it was', async () => {
  const server = await redisWithOneKey();
  const { code, stdout, stderr } = await leasekit(['demo', '--url', server.url, '--timeout', '20s']);
  expect([code, stderr]).toEqual([0, '']);
  expectTheDifference(stdout);
  expect(await server.command('KEYS', '*')).toEqual(['theirs']);
});

test('it cleans up after Ctrl-C, with nobody reading its output', async () => {
  const server = await redisWithOneKey();
  const running = start(['demo', '--url', server.url, '--timeout', '20s']);
  await running.printed(/The herd/);
  running.child.stdout.destroy();
  running.child.kill('SIGINT');
  expect((await running.ended).code).toBe(130);
  expect(await server.command('KEYS', '*')).toEqual(['theirs']);
});

test('it shows no figures from a store that has died', async () => {
  const server = await redisWithOneKey();
  const running = start(['demo', '--url', server.url, '--timeout', '1s']);
  await running.printed(/The price race/);
  await server.kill();
  expect(await running.ended).toMatchObject({
    code: 69,
    stdout: expect.not.stringContaining('In your code'),
  });
});

test.each([
  [{}, true],
  [{ NO_COLOR: '1' }, false],
])('on a terminal with %j, colour is %s', async (env, isColored) => {
  const terminal = startOnTerminal(['demo'], env);
  await terminal.printed(/The price race/);
  terminal.child.stdin.write('\x03');
  expect((await terminal.ended).stdout.includes('\x1b[')).toBe(isColored);
});

test.each([[], ['demo'], ['run'], ['holder'], ['inspect'], ['invalidate']])(
  'the help of %j fits 80 columns',
  async (...name) => {
    const { code, stdout } = await leasekit([...name, '--help']);
    expect([code, tooWide(stdout)]).toEqual([0, []]);
    expect(stdout).toContain(`Usage: leasekit ${name}`);
  },
);

test('--version', async () => {
  expect((await leasekit(['--version'])).stdout).toBe(`${manifest.version}\n`);
});
