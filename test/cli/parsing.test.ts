import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { prepare } from '../../src/cli/command-line.ts';
import { parseAddress } from '../../src/cli/connect/address.ts';
import { formatDuration, parseDuration } from '../../src/cli/duration.ts';
import { UsageError } from '../../src/cli/failure.ts';
import { hidePasswords } from '../../src/cli/output.ts';
import { seed } from '../support/seed.ts';

const runs = { seed, numRuns: 3000 };
const duration = (text) => parseDuration('--wait', text, 0, Number.MAX_SAFE_INTEGER);

/** What a step would let the user see. Any error but a `UsageError` fails the test. */
function messageOf(step: () => unknown): string {
  try {
    const result = step();
    return typeof result === 'string' ? result : '';
  } catch (error) {
    if (error instanceof UsageError) return error.message;
    throw error;
  }
}

describe('durations', () => {
  test.each([
    ['30s', 30_000],
    ['5m', 300_000],
    ['1h30m', 5_400_000],
    ['1h 30m', 5_400_000],
    ['1.5h', 5_400_000],
    ['.5s', 500],
    ['500 ms', 500],
    [' 2 Days ', 172_800_000],
    ['1 week', 604_800_000],
    ['10min', 600_000],
    ['0s', 0],
  ])('%j is %d ms', (text, ms) => expect(duration(text)).toBe(ms));

  test.each(['30', '0', '1.5', '1h30'])('%j asks for the unit', (text) => {
    expect(() => duration(text)).toThrow('--wait needs a unit');
  });

  test.each(['', 's', '-5s', '5x', '1M', '1mo', '1,5h', '1.2.3s', '30m1h', '5s5s', '1:30', '5s!', '1e3s'])(
    '%j is refused',
    (text) => expect(() => duration(text)).toThrow('--wait takes a duration'),
  );

  test('one out of range is told the range', () => {
    expect(() => parseDuration('--lease', '10ms', 1000, 86_400_000)).toThrow(
      '--lease must be from 1s to 1d.',
    );
    expect(() => duration(`${'9'.repeat(400)}s`)).toThrow('must be from');
  });

  test('what is printed reads back, a little short at most', () => {
    fc.assert(
      fc.property(fc.nat(4e9), (ms) => {
        const read = duration(formatDuration(ms));
        return read <= ms && read >= ms * 0.9;
      }),
      runs,
    );
  });

  test('any text is a whole number of milliseconds or a usage error', () => {
    const text = fc.string({ unit: fc.constantFrom(...'0123456789. -+emshdwx') });
    fc.assert(
      fc.property(text, (each) => {
        messageOf(() => expect(duration(each)).toSatisfy(Number.isSafeInteger));
      }),
      runs,
    );
  });
});

describe('URLs', () => {
  test.each([
    ['redis://cache', { label: 'redis://cache:6379', tls: false, database: 0, password: undefined }],
    ['REDISS://me:p%40ss@cache:7000/2', { tls: true, username: 'me', password: 'p@ss', database: 2 }],
    ['valkey://:pw@[::1]:7000', { kind: 'redis', label: 'valkey://[::1]:7000', servers: [{ host: '::1' }] }],
    ['postgresql://me@db/shop?password=pw', { label: 'postgresql://db:5432', password: 'pw' }],
    ['postgres:///shop?host=/run/postgresql', { servers: [{ host: '/run/postgresql', port: 5432 }] }],
    ['redis://cache?restartProtection=false&keyPrefix=a%20b%2B%26:', { keyPrefix: 'a b+&:' }],
    ['memcached://a,b:11212', { label: 'memcached://a:11211,b:11212' }],
  ])('%s', (url, expected) => expect(parseAddress('--url', url)).toMatchObject(expected));

  test.each([
    ['cache:6379', 'must start with'],
    ['http://cache', 'must start with'],
    ['redis://', 'must name a host'],
    ['redis://cache?keyPrefix=a+b', '%2B for a plus'],
    ['postgres:///shop', 'must name a host'],
    ['memcached://a,', 'must name a host'],
    ['redis://cache:0', 'must name a host'],
    ['redis://cache:99999', 'not a well-formed URL'],
    ['redis://me:1234/5@cache', '%2F'],
    ['redis://:100%@cache', 'stray %'],
    ['redis://cache/shop', "database's number"],
    ['redis://cache?db=2', "database's number"],
    ['memcached://me:pw@cache', 'no login'],
  ])('%s is refused', (url, message) => expect(() => parseAddress('--url', url)).toThrow(message));

  test('a well-encoded password comes back as it was', () => {
    fc.assert(
      fc.property(fc.string({ unit: 'grapheme', minLength: 1 }), (password) => {
        const address = parseAddress('--url', `redis://:${encodeURIComponent(password)}@cache`);
        expect(address).toMatchObject({ password, label: 'redis://cache:6379' });
      }),
      runs,
    );
  });
});

describe('damaged input', () => {
  // No message holds any of these, so one that shows has come from the password.
  const secret = /qzx|7319/i;
  const noise = fc.string({ unit: fc.constantFrom(...'/?#@%:, \n&=[]\\-é'), maxLength: 2 });
  const piece = fc.constantFrom('qzx', '7319', 'Qzx7319');
  const password = fc.tuple(noise, piece, noise, piece, noise).map((parts) => parts.join(''));
  const scheme = fc.constantFrom('redis', 'rediss', 'valkey', 'postgres', 'memcached', 'reds', '');
  const url = fc
    .tuple(scheme, fc.constantFrom('', 'me'), password, fc.constantFrom('', ':6379', ':x', '/0', '/db?a=b'))
    .map(([name, user, word, tail]) => `${name}://${user}:${word}@127.0.0.1${tail}`);
  const damagedUrl = fc.oneof(
    url,
    url.map((text) => text.replace('://', ':/')),
    url.map((text) => text.replace(/^.*?:\/\//, '')),
  );
  const subcommand = fc.constantFrom('demo', 'run', 'holder', 'inspect', 'invalidate', 'help');
  const option = fc.constantFrom(
    ...'--url --ulr -u --prefix --once --wait --lease --timeout --tag --json --help -- --__proto__'.split(
      ' ',
    ),
  );
  const word = fc.oneof(
    option,
    damagedUrl,
    fc.tuple(option, fc.constantFrom('=', ''), damagedUrl).map((parts) => parts.join('')),
    fc.constantFrom('name', '5s', '30', '', 'constructor'),
    fc.string({ unit: 'binary' }),
  );

  test('no URL shows its password, in its label or in an error', () => {
    fc.assert(
      fc.property(damagedUrl, (text) => {
        expect(messageOf(() => parseAddress('--url', text).label)).not.toMatch(secret);
      }),
      runs,
    );
  });

  test('a message that quotes a URL loses the password', () => {
    fc.assert(
      fc.property(url, (text) => {
        expect(hidePasswords(`Cannot start ${text}.`)).not.toMatch(secret);
      }),
      runs,
    );
  });

  test('any command line is work or a usage error, and shows no password', () => {
    const environment = fc.record({ LEASEKIT_URL: fc.oneof(damagedUrl, fc.constant('redis://127.0.0.1:1')) });
    const first = fc.oneof({ arbitrary: subcommand, weight: 9 }, word);
    fc.assert(
      fc.property(first, fc.array(word, { maxLength: 6 }), environment, (name, words, env) => {
        expect(messageOf(() => prepare([name, ...words], env))).not.toMatch(secret);
      }),
      runs,
    );
  });
});

test.each([
  ['run job -- true', 'Give --url URL, or set LEASEKIT_URL'],
  ['holder job', 'Give --url URL, or set LEASEKIT_URL'],
  ['inspect key --prefix p', 'Give --url URL, or set LEASEKIT_URL'],
  ['invalidate key --prefix p', 'Give --url URL, or set LEASEKIT_URL'],
  ['lock job', 'Unknown command "lock"'],
  ['URL run job', 'Options go after the command'],
  ['run job URL', 'after --'],
  ['run job URL true', 'after --'],
  ['run URL -- true', 'Give one lock name; got 0'],
  ['run job URL --wait 30 -- true', '--wait needs a unit'],
  ['run job URL --once -- true', '--once needs a value'],
  ['run job URL --wait 1s --wait 2s -- true', '--wait is given twice'],
  ['run job URL --wiat 1s -- true', 'Unknown option "--wiat"'],
  ['holder job URL --json=no', '--json takes no value'],
  ['holder redis://127.0.0.1:1 URL', 'Put --url before it'],
  ['inspect key URL', 'Give --prefix'],
  ['inspect a b URL --prefix p', 'Give one key; got 2'],
  ['invalidate URL --prefix p', 'at least one key or --tag'],
  ['demo now', 'takes no'],
])('leasekit %s: %s', (line, message) => {
  const argv = line.replace('URL', '--url=redis://127.0.0.1:1').split(' ');
  expect(messageOf(() => prepare(argv, {}))).toContain(message);
});
