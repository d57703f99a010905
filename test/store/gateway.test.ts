import { expect, test, vi } from 'vitest';
import { ABSENT, absent, UNGUARDED } from '../../src/store/contract.ts';
import { Gateway } from '../../src/store/gateway.ts';
import { advance, gatewayTo, settle, useFakeTimers } from './held-store.ts';

useFakeTimers();

const put = (name, data, expected = UNGUARDED) => ({ name, expected, draft: { data, ttlMs: 60_000 } });
const namesOf = (count) => Array.from({ length: count }, (_, index) => `n${index}`);
const sizesOf = (requests) => requests.map(({ args }) => args[0].length);

test('reads of one tick share a batch, and a slot for each name', async () => {
  const { gateway, requests, inner } = gatewayTo();
  await inner.swap([put('a', 'A'), put('b', 'B')]);
  const seen = await Promise.all(['a', 'b', 'a', 'c'].map((name) => gateway.read(name)));
  expect(seen.map(({ data }) => data)).toEqual(['A', 'B', 'A', undefined]);
  expect(requests.map(({ args }) => args[0])).toEqual([['a', 'b', 'c']]);
});

test('a read never joins a request that has left', async () => {
  const { gateway, requests, inner } = gatewayTo({ hold: true });
  const first = gateway.read('a');
  await settle();
  const old = await inner.read(['a']);
  await inner.swap([put('a', 'new')]);
  const second = gateway.read('a');
  await settle();
  requests[0].answer(old);
  requests[1].answer();
  expect([(await first).data, (await second).data]).toEqual([undefined, 'new']);
});

test('reads share a batch only with the same record to create', async () => {
  const { gateway, requests } = gatewayTo();
  const { draft } = put('', 'lease');
  const seen = await Promise.all([gateway.read('a', draft), gateway.read('b'), gateway.read('a', draft)]);
  expect(seen.map(({ wrote }) => wrote)).toEqual([true, false, true]);
  expect(requests.map(({ args }) => args.slice(0, 2))).toEqual([
    [['a'], draft],
    [['b'], undefined],
  ]);
});

test('identical swaps are merged, and different swaps of a name are not', async () => {
  const { gateway, requests } = gatewayTo();
  const seen = await Promise.all(['x', 'x', 'y'].map((data) => gateway.swap(put('a', data, ABSENT))));
  expect(seen.map(({ wrote }) => wrote)).toEqual([true, true, false]);
  expect(sizesOf(requests)).toEqual([1, 1]);
  expect(requests[0].args[1]).toBe('group');
});

test('swaps beyond maxWritesInFlight wait, also in another gateway, and reads pass them', async () => {
  const { gateway, requests, settings } = gatewayTo({ hold: true, maxWritesInFlight: 4 });
  const sent = () => requests.map(({ args }) => args[0][0].name ?? args[0][0]);
  for (const name of namesOf(8)) void gateway.swap(put(name, 'x'));
  void gateway.read('read');
  await settle();
  expect(sent()).toEqual(['n0', 'n1', 'n2', 'n3', 'read']);
  const other = new Gateway(settings);
  for (const name of ['first', 'second']) void other.swap(put(name, 'x'));
  await settle();
  expect(sent().slice(5)).toEqual(['first']);
  for (const request of requests.slice(0, 2)) request.answer();
  await settle();
  expect(sent().slice(6)).toEqual(['n4']);
});

test('after a time-out, only the names of the shard that stays silent fail', async () => {
  const { gateway, requests } = gatewayTo({ hold: true, shardOf: (name) => name[0] });
  const readAll = () => gateway.readAll(['a1', 'b1', 'a2']);
  const outcomes = async (replies) => (await replies).map((reply) => reply.code ?? 'ok');
  const first = readAll();
  await settle();
  await advance(1000);
  expect(await outcomes(first)).toEqual(Array(3).fill('STORE_TIMEOUT'));
  const [, probeOfA, probeOfB] = requests.splice(0);
  expect([probeOfA.args[0], probeOfB.args[0]]).toEqual([['a1'], ['b1']]);
  probeOfA.answer();
  await settle();
  const second = readAll();
  await settle();
  expect(requests.map(({ args }) => args[0])).toEqual([['a1', 'a2']]);
  requests[0].answer();
  expect(await outcomes(second)).toEqual(['ok', 'STORE_TIMEOUT', 'ok']);
});

test('a reply that came too late still shrinks the batches after it', async () => {
  const { gateway, requests, inner } = gatewayTo({ hold: true });
  await inner.swap(namesOf(4).map((name) => put(name, 'x'.repeat(150_000))));
  void gateway.readAll(namesOf(4));
  await settle();
  await advance(1000);
  const [late, probe] = requests.splice(0);
  for (const request of [late, probe]) request.answer();
  await settle();
  void gateway.readAll(namesOf(4));
  await settle();
  expect(sizesOf(requests)).toEqual([2, 2]);
});

test('batches are cut at maxBatch, and sooner for large records', async () => {
  const { gateway, requests } = gatewayTo({ maxBatch: 4 });
  const readAll = () => Promise.all(namesOf(6).map((name) => gateway.read(name)));
  await readAll();
  expect(sizesOf(requests.splice(0))).toEqual([4, 2]);
  await Promise.all(namesOf(6).map((name) => gateway.swap(put(name, 'x'.repeat(150_000)))));
  expect(sizesOf(requests.splice(0))).toEqual([2, 2, 2]);
  await gateway.read('n0');
  await readAll();
  expect(sizesOf(requests)).toEqual([1, 2, 2, 2]);
  expect(requests.map(({ args }) => args[2])).toEqual([0, 150_000, 150_000, 150_000]);
});

test.each([
  [8, 40, [20, 20]],
  [8, 12, [12]],
  [undefined, 40, [40]],
])(
  'with minBatch %s, a steady crowd of %i goes as %j, and a burst soon in full batches',
  async (minBatch, crowd, sizes) => {
    const { gateway, requests } = gatewayTo({ maxBatch: 128, minBatch });
    async function readAll(count) {
      await Promise.all(namesOf(count).map((name) => gateway.read(name)));
      await settle();
      return sizesOf(requests.splice(0));
    }
    for (let round = 0; round < 16; round++) await readAll(crowd);
    expect(await readAll(crowd)).toEqual(sizes);
    expect((await readAll(1024)).length).toBeLessThanOrEqual(12);
  },
);

test('at most 32 batches are under way, and drain waits for the rest', async () => {
  const { gateway, requests } = gatewayTo({ hold: true, maxBatch: 1 });
  for (const name of namesOf(40)) void gateway.read(name);
  const drained = vi.fn();
  void gateway.drain().then(drained);
  for (const count of [32, 8]) {
    await settle();
    expect([requests.length, drained.mock.calls.length]).toEqual([count, 0]);
    for (const { answer } of requests.splice(0)) answer();
  }
  await settle();
  expect(drained).toHaveBeenCalled();
});

test('the queue of batches is bounded, and an outage fails all of it', async () => {
  const { gateway } = gatewayTo({ hold: true, maxBatch: 1 });
  for (const name of namesOf(32)) gateway.queueRead(name);
  await settle();
  const batches = namesOf(65_536).map((name) => gateway.queueRead(name));
  await expect(gateway.read('extra')).rejects.toThrow('already waiting');
  await advance(1000);
  expect(await batches.at(-1).replies).toMatchObject([{ code: 'STORE_TIMEOUT' }]);
});

test('one name fails alone', async () => {
  const cause = new Error('shard down');
  const { gateway } = gatewayTo({ read: async () => [cause, absent(1)] });
  const [a, b] = await Promise.allSettled([gateway.read('a'), gateway.read('b')]);
  expect(a.reason).toMatchObject({ code: 'STORE_UNAVAILABLE', cause });
  expect(b.value).toEqual(absent(1));
});

test('update plans again from what a refusal shows', async () => {
  const { gateway, inner } = gatewayTo();
  const stale = await gateway.read('a');
  await inner.swap([put('a', '1')]);
  const append = ({ data = '', stamp }) => put('a', `${data}2`, stamp);
  expect(await gateway.update(stale, append)).toMatchObject({ data: '12', wrote: true });
  expect(await gateway.update(stale, () => undefined)).toBe(stale);
});

test('update gives up on a record that keeps changing', async () => {
  const { gateway } = gatewayTo({ local: true });
  const updating = gateway.update(absent(1), () => put('a', 'x', 'never the stamp'));
  await expect(updating).rejects.toMatchObject({ code: 'STORE_CONTENDED' });
});

test('fits counts bytes', () => {
  const { gateway } = gatewayTo({ maxDataBytes: 9 });
  const texts = ['123456789', '1234567890', '語語語', '語語語x'];
  expect(texts.map((text) => gateway.fits(text))).toEqual([true, false, true, false]);
});

test.each(['guarded', 'durable'])('swaps that differ only in %s are not merged', async (flag) => {
  const { gateway } = gatewayTo();
  const draft = { data: 'a', ttlMs: 1000 };
  const replies = await Promise.all([
    gateway.swap({ name: 'n', expected: '', draft }),
    gateway.swap({ name: 'n', expected: '', draft: { ...draft, [flag]: true } }),
  ]);
  expect(replies.map(({ wrote }) => wrote)).toEqual([true, false]);
});
