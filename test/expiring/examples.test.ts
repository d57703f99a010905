import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Connection, connect } from '../support/redis-clients.ts';
import { type RedisServer, startRedis } from '../support/redis-server.ts';
import { runExample } from './doc-example.ts';

let server: RedisServer;
let connection: Connection;
beforeAll(async () => {
  server = await startRedis();
  connection = await connect('ioredis', server);
});
afterAll(async () => {
  await connection.close();
  await server.stop();
});

const example = (heading) => runExample('expiring-records.md', heading, connection.client);

test('the sliding login', async () => {
  const { logIn, userOf, logOut } = example('A sliding login');
  const token = await logIn(7);
  await server.command('PEXPIRE', `login:x#${token}`, 60_000);
  expect([await userOf(token), await userOf('unknown')]).toEqual([7, undefined]);
  expect(await server.command('PTTL', `login:x#${token}`)).toBeGreaterThan(29 * 60_000);
  await Promise.all([userOf(token), logOut(token), userOf(token)]);
  expect(await userOf(token)).toBeUndefined();
});

test('the one-time code', async () => {
  const { issueCode, redeem } = example('A one-time code');
  const code = await issueCode('first');
  expect(await Promise.all(['wrong', code, code].map((guess) => redeem('first', guess)))).toEqual([
    false,
    true,
    false,
  ]);
  const guessedTooLate = await issueCode('second');
  for (const guess of ['1', '2', '3', '4', '5', guessedTooLate])
    expect(await redeem('second', guess)).toBe(false);
});

test('the rate limit', async () => {
  const { admit } = example('A rate limit');
  const answers = await Promise.all(Array.from({ length: 101 }, () => admit('client')));
  expect(answers.filter(({ allowed }) => !allowed)).toEqual([{ allowed: false, retryAfterSeconds: 60 }]);
  expect(await admit('another')).toEqual({ allowed: true });
});
