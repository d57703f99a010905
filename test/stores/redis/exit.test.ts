import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startChild } from '../../support/child.ts';
import { primariesOf, started, topologies } from './setups.ts';

const faults = {
  'once subscribed': undefined,
  'while connecting': undefined,
  'in an outage': (node) => node.kill(),
  'on a silent server': (node) => node.pause(),
};

describe.each(Object.keys(topologies))('%s: a program that closes only its own client exits', (topology) => {
  test.each(Object.keys(faults))('%s', { timeout: 60_000 }, async (moment) => {
    const { clients, start } = topologies[topology];
    const target = await started(start('redis'));
    const children = clients.map((clientName) => {
      const args = [JSON.stringify({ clientName, target, moment })];
      return startChild(new URL('./exit.worker.ts', import.meta.url), { args });
    });
    onTestFinished(() => Promise.all(children.map((child) => child.kill())));
    if (faults[moment]) {
      await Promise.all(children.map((child) => child.next()));
      await Promise.all(primariesOf(target).map(faults[moment]));
      for (const child of children) child.send('close');
    }
    const patience = sleep(25_000, { code: 'still running' }, { ref: false });
    const endings = children.map(async (child, index) => {
      const { code } = await Promise.race([child.exited, patience]);
      return [clients[index], code, child.output()];
    });
    expect(await Promise.all(endings)).toEqual(clients.map((name) => [name, 0, 'closed\n']));
  });
});
