import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Reading } from '../../../src/stores/redis/envelope.ts';
import { flavors, startRedis } from '../../support/redis-server.ts';
import { seed } from '../../support/seed.ts';
import { draft, open, put, remove, useServer } from './setups.ts';

const golden = '1uZk3vQ9x_Lm0a5f2c81d01799086668123456{"price":450}';
const envelope = golden.slice(0, 38);
const fieldsOf = ({ data, stamp, writtenAt, now, inherited, wrote }) => ({
  data,
  stamp,
  writtenAt,
  now,
  inherited,
  wrote,
});

/** Near misses of a record, and anything else. */
const damaged = fc.oneof(
  fc.string({ unit: 'grapheme' }),
  fc.nat(golden.length).map((length) => golden.slice(0, length)),
  fc
    .tuple(fc.constantFrom('u', 'g'), fc.nat(40), fc.string({ unit: 'binary-ascii', maxLength: 2 }))
    .map(([flag, at, text]) => `1${flag}${golden.slice(2)}`.slice(0, at) + text + golden.slice(at + 1)),
  fc.nat(40).map((at) => `${golden.slice(0, at)}é${golden.slice(at + 1)}`),
);

test('reads the golden record', () => {
  const fields = { data: '{"price":450}', writtenAt: 1799086668123.456, now: 1799086669000.001 };
  const own = new Reading('5f2c81d01799086669000001', 'Zk3vQ9x_Lm0a').found(golden);
  expect(fieldsOf(own)).toEqual({ ...fields, stamp: envelope, inherited: false, wrote: true });
  const old = new Reading('0badcafe1799086669000001', undefined).found(golden);
  expect(fieldsOf(old)).toEqual({ ...fields, stamp: `${envelope}0badcafe`, inherited: true, wrote: false });
});

test('takes a string apart without loss, or calls it unreadable', () => {
  const reading = new Reading('________1799086669000001', undefined);
  const property = fc.property(damaged, (stored) => {
    const seen = reading.found(stored);
    if (seen.data === '') return void expect(seen.stamp).toBe('!');
    expect(seen.stamp + seen.data).toBe(stored);
    expect(seen.stamp).toMatch(/^1[gu].{36}$/);
    expect(Buffer.byteLength(seen.stamp)).toBe(38);
    expect(Number.isFinite(seen.writtenAt)).toBe(true);
  });
  fc.assert(property, { seed, numRuns: 3000 });
});

describe.each(flavors)('on %s', (flavor) => {
  const server = useServer(() => startRedis({ flavor }));
  const incarnation = async () => /master_replid:(.{8})/.exec(await server().command('INFO'))[1];

  test('writes the golden layout, with every digit of the time', async () => {
    const { store } = await open('ioredis', server());
    const large = 'é'.repeat(5000);
    const seen = await store.swap([put('small', 'data', { guarded: true }), put('large', large)]);
    const [small, big] = await server().command('MGET', 'small', 'large');
    expect(small).toMatch(new RegExp(`^1g[\\w-]{12}${await incarnation()}\\d{16}data$`));
    expect([small, big]).toEqual([`${seen[0].stamp}data`, seen[1].stamp + large]);
    expect(Math.abs(seen[0].writtenAt - Date.now())).toBeLessThan(20_000);
    expect(await server().command('PTTL', 'large')).toBeGreaterThan(500_000);
  });

  test('reads and writes the golden member list, and prunes it', async () => {
    const { store } = await open('ioredis', server());
    const list = `1 Zk3vQ9x_Lm0a1499086668123456 ${await incarnation()} 1499086668123456`;
    const members = ['@live one', '8799086668123456', '@gone', '1499086669123456'];
    await server().command('HSET', 'group', 'list', list, 'sequence', '123456789012345', ...members);
    expect(await store.bus.announce('group', 'news', false)).toMatchObject({
      epoch: 'Zk3vQ9x_Lm0a1499086668123456',
      sequence: 123456789012346,
      members: [{ id: 'live one' }],
    });
    expect(await server().command('HKEYS', 'group')).toEqual(['list', 'sequence', '@live one']);

    const { epoch } = await store.bus.renew('new', 'a', 1000);
    const written = new RegExp(`^list,1 ${epoch} ${await incarnation()} \\d{16},sequence,0,@a,\\d{16}$`);
    expect(String(await server().command('HGETALL', 'new'))).toMatch(written);
    expect(await server().command('PTTL', 'new')).toBeGreaterThan(3_500_000);
  });

  test('replaces a member list that it cannot read', async () => {
    const { store } = await open('ioredis', server());
    await server().command('SET', 'text', 'foreign');
    await server().command('HSET', 'later', 'list', `2 epoch ${await incarnation()} 1`, 'sequence', '7');
    for (const group of ['text', 'later']) {
      await store.bus.leave(group, 'a');
      expect(await store.bus.announce(group, 'news', false)).toBeUndefined();
      expect((await store.bus.renew(group, 'a', 1000)).sequence).toBe(0);
    }
  });

  test('the scripts agree with the client on what is a record', async () => {
    const { store, client } = await open('ioredis', server());
    const property = fc.asyncProperty(damaged, async (stored) => {
      await client.set('fuzz', stored);
      const [seen] = await store.read(['fuzz'], draft('created'));
      const wrong = seen.data === '' ? '' : '!';
      const [refused] = await store.swap([{ name: 'fuzz', expected: wrong, draft: undefined }]);
      expect([refused.wrote, refused.stamp]).toEqual([false, seen.stamp]);
      const [removal] = await store.swap([remove('fuzz')]);
      expect(removal.wrote).toBe(!seen.stamp.startsWith('1g'));
      await client.set('fuzz', stored);
      const [repair] = await store.swap([{ name: 'fuzz', expected: seen.stamp, draft: draft('repaired') }]);
      expect(repair.wrote).toBe(true);
    });
    await fc.assert(property, { seed, numRuns: 300 });
  });
});
