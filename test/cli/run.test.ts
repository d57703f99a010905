import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { Locks } from '../../src/index.ts';
import { startProxy } from '../support/proxy.ts';
import { type Connection, connect } from '../support/redis-clients.ts';
import { type RedisServer, startRedis } from '../support/redis-server.ts';
import { until } from '../support/until.ts';
import { installCommand, isRunning } from './command.ts';

const { leasekit, start, startInShell, startOnTerminal, project } = installCommand();
let server: RedisServer;
let connection: Connection;
let locks: Locks;
let name: string;

beforeAll(async () => {
  server = await startRedis();
  connection = await connect('ioredis', server);
  locks = new Locks({ connection: connection.client, prefix: 'leasekit', storeTimeoutMs: 10_000 });
});
afterAll(async () => {
  await connection?.close();
  await server?.stop();
});
beforeEach(() => {
  name = randomUUID();
});

const line = (command, options = [], url = server.url) => [
  'run',
  name,
  '--url',
  url,
  ...options,
  '--',
  ...command,
];
const sh = (script) => ['sh', '-c', script];
const waitsForInput = sh('echo started $LEASEKIT_FENCE; read -r line');

describe('the command', () => {
  test('gets its arguments untouched, and stdin, stdout and stderr', async () => {
    const args = ['$HOME; *', 'a b', '', '--url', '--'];
    const running = start(line([...sh('cat; printf "[%s]" "$@"; echo oops >&2'), 'sh', ...args]));
    running.child.stdin.end('input ');
    expect(await running.ended).toEqual({
      code: 0,
      stdout: 'input [$HOME; *][a b][][--url][--]',
      stderr: 'oops\n',
    });
  });

  test('gets a rising fence, and the store can come from the environment', async () => {
    const env = { LEASEKIT_URL: server.url };
    const fence = async () =>
      Number((await leasekit(['run', name, '--', 'printenv', 'LEASEKIT_FENCE'], { env })).stdout);
    const first = await fence();
    expect(first).toBeGreaterThan(0);
    expect(await fence()).toBeGreaterThan(first);
  });

  test.each([
    [sh('exit 3'), 3, /^$/],
    [sh('kill -KILL $$'), 137, /^$/],
    [['no-such-program'], 127, /no-such-program.*not found/],
    [['echo hello'], 127, /no shell/],
    [['PGPASSWORD=secret'], 127, /"PGPASSWORD=\*\*\*" was not found/],
    [['/etc/passwd'], 126, /EACCES/],
  ])('%j exits with %d and frees the lock', async (command, code, message) => {
    expect(await leasekit(line(command))).toEqual({
      code,
      stdout: '',
      stderr: expect.stringMatching(message),
    });
    expect(await locks.holder(name)).toBeUndefined();
  });

  test.each(['TERM', 'INT', 'HUP', 'QUIT', 'USR1', 'USR2'])(
    'gets SIG%s, and keeps the lock while it winds up',
    async (signal) => {
      const script = `trap 'echo heard; read -r line; exit 9' ${signal}; echo started; for i in $(seq 400); do sleep 0.05; done`;
      const running = start(line(sh(script)));
      await running.printed(/started/);
      running.child.kill(`SIG${signal}`);
      await running.printed(/heard/);
      expect(await locks.holder(name)).toBeDefined();
      running.child.stdin.end();
      expect((await running.ended).code).toBe(9);
      expect(await locks.holder(name)).toBeUndefined();
    },
  );

  test('is told apart from its interpreter', async () => {
    const script = join(project(), 'job.sh');
    writeFileSync(script, '#!/bin/sh\r\ntrue\r\n', { mode: 0o755 });
    expect(await leasekit(line([script]))).toMatchObject({
      code: 127,
      stderr: expect.stringContaining('CRLF'),
    });
  });

  test('succeeds though stdout cannot be written', async () => {
    expect((await startInShell('LEASEKIT >/dev/full', line(['true'])).ended).code).toBe(0);
  });

  /** `set -m` gives the job a process group, to which a terminal would send its signals. */
  async function asJob(job, command) {
    // Bash's `wait -f` can loop for ever if the job ends just after it was continued.
    const wait = 'set +m; while kill -0 $! 2>/dev/null; do sleep 0.05; done';
    const shell = startInShell(`set -m; ${job} & echo job $(jobs -p); ${wait}`, line(command));
    const [, group] = await shell.printed(/job (\d+)\n/);
    await shell.printed(/started/);
    return { shell, group, signal: (signal) => process.kill(-group, signal) };
  }

  test('that Ctrl-C ends stops the script that called leasekit', async () => {
    const { shell, signal } = await asJob('(LEASEKIT; echo went on)', sh('echo started; exec sleep 40'));
    signal('SIGINT');
    expect((await shell.ended).stdout).not.toContain('went on');
    expect(await locks.holder(name)).toBeUndefined();
  });

  test('keeps the reader of its pipe through Ctrl-Z', async () => {
    const { shell, signal } = await asJob('LEASEKIT | cat', sh('echo started; read -r line; echo ended'));
    signal('SIGTSTP');
    await shell.printed(/Not suspending/, 'stderr');
    shell.child.stdin.end('\n');
    await shell.printed(/ended/);
    await shell.ended;
  });

  test('leaves a script that called leasekit suspended by Ctrl-Z', async () => {
    const { shell, group, signal } = await asJob('(LEASEKIT; echo went on)', waitsForInput);
    signal('SIGTSTP');
    await shell.printed(/Not suspending/, 'stderr');
    await until('the script to stop', () => /\) T /.test(readFileSync(`/proc/${group}/stat`, 'latin1')));
    signal('SIGCONT');
    shell.child.stdin.end('\n');
    await shell.printed(/went on/);
  });

  test('leaves nothing running when it exits', async () => {
    const { code, stdout } = await leasekit(line(sh('sleep 40 >/dev/null 2>&1 & echo $!')));
    expect([code, isRunning(stdout.trim())]).toEqual([0, false]);
  });

  test('outlasts its first lease', async () => {
    expect(await leasekit(line(['sleep', '3'], ['--lease', '2s']))).toMatchObject({ code: 0, stderr: '' });
  });

  test('on a terminal reads what is typed, is not suspended, and gets Ctrl-C once', async () => {
    const script = `
      let count = 0;
      process.on('SIGINT', () => console.log('interrupt', ++count));
      process.stdin.on('data', (text) => (count ? process.exit(40 + count) : console.log('read', String(text))));
      console.log('terminal', process.stdin.isTTY, process.stdout.isTTY);`;
    const terminal = startOnTerminal(line([process.execPath, '-e', script]), { NO_COLOR: '1' });
    const steps = [
      [/terminal true true/, 'hello\n'],
      [/read hello/, '\x1a'],
      [/Not suspending/, '\x03'],
      [/interrupt 1/, '\n'],
    ] as const;
    for (const [seen, keys] of steps) {
      await terminal.printed(seen);
      terminal.child.stdin.write(keys);
    }
    expect((await terminal.ended).code).toBe(41);
  });
});

describe('a held lock', () => {
  test('is busy, and holder names its owner and fence', async () => {
    const first = start(line(waitsForInput));
    const [, fence] = await first.printed(/started (\d+)\n/);
    for (const options of [[], ['--wait', '200 ms'], ['--once', '1h']]) {
      const second = await leasekit(line(['echo', 'ran'], options));
      expect(second).toEqual({ code: 75, stdout: '', stderr: expect.stringContaining('busy') });
    }
    expect(await leasekit(line(['true'], ['--quiet']))).toEqual({ code: 75, stdout: '', stderr: '' });
    expect((await leasekit(line(['true'], ['--prefix', 'other']))).code).toBe(0);

    const holder = async (...options) =>
      (await leasekit(['holder', name, '--url', server.url, ...options])).stdout;
    expect(await holder()).toMatch(
      new RegExp(`${hostname()}.*${first.child.pid}.*\nfence +${fence}\ntime left +\\d`),
    );
    expect(JSON.parse(await holder('--json'))).toMatchObject({ held: true, fence: Number(fence) });
    first.child.stdin.end('\n');
    expect((await first.ended).code).toBe(0);
    expect(await holder()).toContain('Nobody holds');
    expect(JSON.parse(await holder('--json'))).toEqual({ held: false });
  });

  test('is waited for with --wait, and a signal ends the wait', async () => {
    const lease = await locks.acquire(name);
    const proxy = await startProxy(server);
    onTestFinished(() => proxy.stop());
    const url = `redis://127.0.0.1:${proxy.port}`;
    const [patient, impatient] = [1, 2].map(() => start(line(['echo', 'ran'], ['--wait', '1m'], url)));
    await until(
      'both to wait',
      () => proxy.connections().filter(({ subscribed }) => subscribed).length === 2,
    );
    impatient.child.kill('SIGINT');
    expect(await impatient.ended).toMatchObject({ stdout: '' });
    expect(impatient.child.signalCode).toBe('SIGINT');
    expect(patient.output.stdout).toBe('');
    await lease.release();
    expect(await patient.ended).toMatchObject({ code: 0, stdout: 'ran\n' });
  });

  async function standingBy(begin, options = []) {
    const lease = await locks.acquire(name, { leaseMs: 60_000 });
    const proxy = await startProxy(server);
    onTestFinished(() => proxy.stop());
    const waiting = begin(
      line(['echo', 'ran'], ['--wait', '1m', ...options], `redis://127.0.0.1:${proxy.port}`),
    );
    await until('it to wait', () => proxy.connections().some(({ subscribed }) => subscribed));
    return { lease, proxy, waiting };
  }

  test('is waited for through an outage', async () => {
    const { lease, proxy, waiting } = await standingBy(start, ['--timeout', '1s']);
    const outage = proxy.silence();
    await waiting.printed(/Still waiting/, 'stderr');
    outage.release();
    await lease.release();
    expect(await waiting.ended).toMatchObject({ code: 0, stdout: 'ran\n' });
  });

  test('is given up with its exit code though stderr cannot be written', async () => {
    const begin = (args) => startInShell('exec LEASEKIT 2>/dev/full', args.with(args.indexOf('1m'), '4s'));
    const { proxy, waiting } = await standingBy(begin, ['--timeout', '1s']);
    proxy.silence();
    expect((await waiting.ended).code).toBe(69);
  });

  test("is waited for with no harm from the command's signals, or to others who write to its pipes", async () => {
    const { lease, waiting } = await standingBy(start);
    const NONBLOCK = 0o4000;
    for (const fd of [1, 2]) {
      const [, flags] = /flags:\s+(\d+)/.exec(
        readFileSync(`/proc/${waiting.child.pid}/fdinfo/${fd}`, 'utf8'),
      );
      expect(Number.parseInt(flags, 8) & NONBLOCK).toBe(0);
    }
    for (const signal of ['SIGUSR2', 'SIGUSR1']) waiting.child.kill(signal);
    await lease.release();
    expect(await waiting.ended).toEqual({ code: 0, stdout: 'ran\n', stderr: '' });
  });

  test('lets one command run at a time', async () => {
    const log = join(project(), 'log');
    writeFileSync(log, '');
    const command = [...sh('echo in >>"$0"; sleep 0.1; echo out >>"$0"'), log];
    await Promise.all([1, 2, 3, 4].map(() => leasekit(line(command, ['--wait', '25s', '--timeout', '20s']))));
    expect(readFileSync(log, 'utf8')).toBe('in\nout\n'.repeat(4));
  });
});

test('--once runs again after a failure, and not after a success', async () => {
  const once = (script) => leasekit(line(sh(script), ['--once', '1h']));
  expect(await once('echo one; exit 4')).toEqual({ code: 4, stdout: 'one\n', stderr: '' });
  expect(await once('echo two')).toEqual({ code: 0, stdout: 'two\n', stderr: '' });
  expect(await once('echo three')).toEqual({
    code: 0,
    stdout: '',
    stderr: expect.stringContaining('already'),
  });
});

describe('the command and its children are gone before the lock passes on', () => {
  // All but `timeout` ignore SIGTERM. One child leaves the process group, and one the session.
  const stubborn = sh(`
    trap '' TERM
    sleep 40 & plain=$!
    timeout 40 sleep 40 & grouped=$!
    setsid sleep 40 & apart=$!
    echo guard $PPID pids $$ $plain $grouped $apart; wait`);

  /** Where the lease runs out, the killing has a tenth of it, which must outlast a slow moment. */
  const ROOMY_LEASE = '8s';

  async function startStubborn(lease = '2s', url = server.url) {
    const running = start(line(stubborn, ['--lease', lease], url));
    const [, guard, list] = await running.printed(/guard (\d+) pids (.*)\n/);
    const pids = list.split(' ');
    expect(pids.filter(isRunning)).toHaveLength(4);
    async function expectSafeTakeover() {
      const lease = await locks.acquire(name, { waitMs: 20_000 });
      expect(pids.filter(isRunning)).toEqual([]);
      await lease.release();
    }
    return { ...running, guard: Number(guard), pids, expectSafeTakeover };
  }

  test('when the store goes silent', async () => {
    const proxy = await startProxy(server);
    onTestFinished(() => proxy.stop());
    const running = await startStubborn(ROOMY_LEASE, `redis://127.0.0.1:${proxy.port}`);
    proxy.silence();
    await running.expectSafeTakeover();
    expect(await running.ended).toMatchObject({ code: 76, stderr: expect.stringContaining('lost') });
  });

  test('when leasekit is killed', async () => {
    const running = await startStubborn();
    running.child.kill('SIGKILL');
    await running.expectSafeTakeover();
    await until('the guard to exit', () => !isRunning(running.guard));
  });

  test('when leasekit is stopped', async () => {
    const running = await startStubborn(ROOMY_LEASE);
    running.child.kill('SIGSTOP');
    await running.expectSafeTakeover();
    running.child.kill('SIGCONT');
    expect((await running.ended).code).toBe(76);
  });

  test('when the guard is killed', async () => {
    const running = await startStubborn();
    process.kill(running.guard, 'SIGKILL');
    await running.expectSafeTakeover();
    expect((await running.ended).code).toBe(70);
  });

  test('when the guard is stopped and the store goes silent', async () => {
    const proxy = await startProxy(server);
    onTestFinished(() => proxy.stop());
    const running = await startStubborn(ROOMY_LEASE, `redis://127.0.0.1:${proxy.port}`);
    process.kill(running.guard, 'SIGSTOP');
    proxy.silence();
    await running.expectSafeTakeover().finally(() => process.kill(running.guard, 'SIGCONT'));
    expect((await running.ended).code).toBe(76);
  });

  test('or at the next renewal, when the store has forgotten the lock', async () => {
    const running = await startStubborn();
    await server.command('FLUSHALL');
    expect((await running.ended).code).toBe(76);
    expect(running.pids.filter(isRunning)).toEqual([]);
  });

  test('and a command that winds up on SIGTERM does not count as done', async () => {
    const script = `trap 'echo winding up; exit 0' TERM; echo started; sleep 40 & wait`;
    const running = start(line(sh(script), ['--lease', '2s', '--once', '1h']));
    await running.printed(/started/);
    running.child.kill('SIGSTOP');
    await running.printed(/winding up/);
    running.child.kill('SIGCONT');
    expect((await running.ended).code).toBe(76);
    expect((await leasekit(line(['echo', 'ran'], ['--once', '1h', '--wait', '20s']))).stdout).toBe('ran\n');
  });
});
