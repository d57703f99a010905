import assert from 'node:assert/strict';
import type { Bus, Subscription } from '../store/contract.ts';
import { AWKWARD_TEXTS } from './content-checks.ts';
import { type Checks, eventually, type Trial, times } from './trial.ts';

export interface Listener extends Subscription {
  readonly heard: readonly string[];
  hears(message: string): Promise<unknown>;
}

export interface BusTrial {
  /** The bus that listens, and the same bus on another connection. */
  readonly near: Bus;
  readonly far: Bus;
  /** Also serves as a group. */
  readonly channel: string;
  listen(channel?: string): Promise<Listener>;
}

/** Gives a check two connections to the bus, and closes its subscriptions however it ends. */
export function onBus(check: (buses: BusTrial, trial: Trial) => Promise<void>): Checks[string] {
  return async (trial) => {
    const [near, far] = [trial.store.bus, (await trial.connect()).store.bus];
    assert.ok(near && far, 'The store has no bus.');
    const subscriptions: Subscription[] = [];
    const channel = `${trial.prefix}channel`;
    const listen = async (name = channel): Promise<Listener> => {
      const heard: string[] = [];
      const subscription = near.subscribe(name, (message) => heard.push(message));
      subscriptions.push(subscription);
      await subscription.ready;
      const hears = (message: string) => eventually(`"${message}" to arrive`, () => heard.includes(message));
      return { ready: subscription.ready, close: () => subscription.close(), heard, hears };
    };
    try {
      await check({ near, far, channel, listen }, trial);
    } finally {
      await Promise.all(subscriptions.map((subscription) => subscription.close()));
    }
  };
}

export const busChecks: Checks = {
  'delivers messages unchanged to every listener, once it is ready': onBus(async (buses) => {
    const { near, far, channel, listen } = buses;
    const listeners = [await listen(), await listen()];
    const messages = [...AWKWARD_TEXTS, 'last'];
    for (const message of messages) await far.publish(channel, message);
    for (const listener of listeners) await listener.hears('last');
    for (const { heard } of listeners) assert.deepEqual(heard, messages);
    await near.publish(channel, 'own');
    for (const listener of listeners) await listener.hears('own');
  }),

  'keeps awkward channels apart': onBus(async ({ far, channel, listen }) => {
    const long = 'c'.repeat(300);
    const channels = ['a', 'A', '*', '" ;', '日本語', `${long}1`, `${long}2`].map((end) => channel + end);
    const listeners = await Promise.all(channels.map(listen));
    for (const name of channels) await far.publish(name, name);
    await Promise.all(listeners.map((listener, index) => listener.hears(channels[index] as string)));
    assert.deepEqual(
      listeners.map(({ heard }) => heard),
      times(channels.length, (index) => [channels[index]]),
    );
  }),

  'stops delivering to a closed subscription only': onBus(async ({ far, channel, listen }) => {
    const [closed, open] = [await listen(), await listen()];
    await closed.close();
    await closed.close();
    await far.publish(channel, 'after');
    await open.hears('after');
    assert.deepEqual(closed.heard, []);
  }),

  'subscribes again after the last subscription has closed': onBus(async ({ near, far, channel, listen }) => {
    await (await listen()).close();
    const abandoned = near.subscribe(channel, () => {});
    abandoned.ready.catch(() => {});
    await abandoned.close();
    const listener = await listen();
    await far.publish(channel, 'again');
    await listener.hears('again');
  }),

  'keeps subscriptions across reconnect': onBus(async ({ near, far, channel, listen }) => {
    near.reconnect();
    const listener = await listen();
    near.reconnect();
    await eventually('a message after reconnect', async () => {
      await far.publish(channel, 'back');
      return listener.heard.length > 0;
    });
  }),
};
