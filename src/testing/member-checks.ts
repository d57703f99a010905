import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Audience, type Bus, UNGUARDED } from '../store/contract.ts';
import { onBus } from './bus-checks.ts';
import { answers, type Checks, eventually, LONG_MS, times } from './trial.ts';

async function announce(bus: Bus, group: string, message = 'news', create = false): Promise<Audience> {
  const audience = await bus.announce(group, message, create);
  assert.ok(audience, 'An announcement found no member list.');
  return audience;
}

const idsOf = ({ members }: Audience): string[] => members.map(({ id }) => id).sort();

export const memberChecks: Checks = {
  'announces nothing to a group without a list': onBus(async ({ far, channel, listen }) => {
    const listener = await listen();
    await far.leave(channel, 'stranger');
    for (const message of ['one', 'two'])
      assert.equal(await far.announce(channel, message, false), undefined);
    await far.publish(channel, 'marker');
    await listener.hears('marker');
    assert.deepEqual(listener.heard, ['marker']);
  }),

  'creates a missing list for an announcement that asks': onBus(async ({ far, channel, listen }) => {
    const listener = await listen();
    const { epoch, sequence, members, listAgeMs } = await announce(far, channel, 'first', true);
    assert.match(epoch, /^[^ ]+$/);
    assert.deepEqual([sequence, members.length], [1, 0]);
    await listener.hears(`${epoch} 1 first`);
    if (listAgeMs === Number.POSITIVE_INFINITY) return;
    assert.ok(listAgeMs >= 0 && listAgeMs < 500, `A new list is ${listAgeMs} ms old.`);
    await sleep(60);
    const later = await announce(far, channel);
    assert.deepEqual([later.epoch, later.sequence], [epoch, 2]);
    assert.ok(later.listAgeMs >= 50 && later.listAgeMs < 30_000, `After 60 ms: ${later.listAgeMs} ms old.`);
  }),

  'numbers announcements, and tells members the position': onBus(async ({ near, far, channel, listen }) => {
    const listener = await listen();
    const { epoch, sequence } = await near.renew(channel, 'a', LONG_MS);
    assert.equal(sequence, 0);
    const messages = times(12, (index) => `news ${index}\n😀`);
    const audiences = await Promise.all(
      messages.map((message, index) => announce(index % 2 ? near : far, channel, message, index % 3 === 0)),
    );
    const inOrder: string[] = [];
    for (const [index, audience] of audiences.entries()) {
      inOrder[audience.sequence - 1] = `${audience.epoch} ${audience.sequence} ${messages[index]}`;
    }
    await eventually('every announcement', () => listener.heard.length >= messages.length);
    assert.deepEqual(listener.heard, inOrder);
    const position = await far.renew(channel, 'b', LONG_MS);
    assert.deepEqual([position.epoch, position.sequence], [epoch, messages.length]);
    const other = await far.renew(`${channel}2`, 'a', LONG_MS);
    assert.ok(other.epoch !== epoch && other.sequence === 0, 'Two groups share a list.');
  }),

  'lists the members whose leases run, with the time left': onBus(async ({ near, far, channel }) => {
    const started = performance.now();
    await near.renew(channel, 'renewed', 50);
    await near.renew(channel, 'renewed', LONG_MS);
    await far.renew(channel, 'lapsed', 50);
    await far.renew(channel, 'gone', LONG_MS);
    await far.leave(channel, 'gone');
    await sleep(100);
    const audience = await announce(far, channel);
    assert.deepEqual(idsOf(audience), ['renewed']);
    const usedMs = LONG_MS - (audience.members[0]?.leftMs as number);
    const elapsedMs = performance.now() - started;
    assert.ok(usedMs >= 90 && usedMs <= elapsedMs + 10, `${usedMs} ms of a lease went in ${elapsedMs} ms.`);
  }),

  'never repeats a position after the last member has left': onBus(async ({ near, channel }) => {
    await near.renew(channel, 'a', LONG_MS);
    const before = await announce(near, channel);
    await near.leave(channel, 'a');
    const after = await near.renew(channel, 'a', LONG_MS);
    assert.equal(after.sequence, after.epoch === before.epoch ? before.sequence : 0);
  }),

  'shows a member every announcement that does not list it': onBus(async ({ near, far, channel }) => {
    await near.renew(channel, 'anchor', LONG_MS);
    for (const member of times(20, (index) => `member-${index}`)) {
      const [position, audience] = await Promise.all([
        near.renew(channel, member, LONG_MS),
        announce(far, channel),
      ]);
      assert.equal(idsOf(audience).includes(member), position.sequence < audience.sequence);
    }
  }),

  'does not call a group with a list unwatched': onBus(async ({ far, channel }, { store, name }) => {
    const swaps = [{ name, expected: UNGUARDED, draft: undefined }];
    await answers(store.swap(swaps, channel), 1);
    await far.renew(channel, 'a', LONG_MS);
    for (const group of [channel, undefined]) {
      const [seen] = await answers(store.swap(swaps, group), 1);
      assert.ok(!seen?.unwatched, 'unwatched would let an invalidation skip a member.');
    }
  }),
};
