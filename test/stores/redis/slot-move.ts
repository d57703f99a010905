import type { RedisServer } from '../../support/redis-server.ts';

type Send = (node: RedisServer, name: string, ...args: (string | number)[]) => Promise<unknown>;

const sendOnce: Send = (node, name, ...args) => node.command(name, ...args);

/** Opens a move of slots between two primaries, and gives its later steps. */
export async function beginSlotMove(from: RedisServer, to: RedisServer, slots: number[], send = sendOnce) {
  const [fromId, toId] = await Promise.all([from, to].map((node) => node.command<string>('CLUSTER', 'MYID')));
  for (const slot of slots) {
    await send(to, 'CLUSTER', 'SETSLOT', slot, 'IMPORTING', fromId);
    await send(from, 'CLUSTER', 'SETSLOT', slot, 'MIGRATING', toId);
  }
  const move = (key: string) => send(from, 'MIGRATE', to.host, to.port, key, 0, 10_000);
  async function moveRest() {
    for (const slot of slots) {
      for (const key of await from.command<string[]>('CLUSTER', 'GETKEYSINSLOT', slot, 1000)) await move(key);
    }
  }
  async function handOver(others: RedisServer[] = []) {
    for (const slot of slots) {
      for (const node of new Set([to, from, ...others]))
        await send(node, 'CLUSTER', 'SETSLOT', slot, 'NODE', toId);
    }
  }
  return { move, moveRest, handOver, finish: () => moveRest().then(() => handOver()) };
}
