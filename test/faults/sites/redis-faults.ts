import { setTimeout as sleep } from 'node:timers/promises';
import {
  DOCUMENTED_COMMANDS,
  isPrimary,
  type RedisServer,
  untilReplicating,
} from '../../support/redis-server.ts';
import { until } from '../../support/until.ts';
import { PREFIX } from '../caches.ts';
import { LOGIN } from '../worker/connect.ts';
import type { Faults, Scene } from './site.ts';

/** The rules of docs/clients.md, and what the clients need to find their nodes. */
export const ACL = `~${PREFIX}-* &${PREFIX}-* ~${PREFIX}:* ${DOCUMENTED_COMMANDS}
+cluster|nodes +cluster|slots +cluster|info +unlink`.split(/\s/);

const RESTRICTIONS = [['-info'], ['resetchannels'], ['-publish'], ['-eval', '-evalsha'], ['-set'], ['-del']];

/** The data nodes of one topology. */
export interface Nodes {
  readonly all: RedisServer[];
  /** Resolves once every slot has a primary that takes writes. */
  serving(alive: RedisServer[]): Promise<unknown>;
}

export async function infoOf(node: RedisServer, field: string): Promise<string> {
  return new RegExp(`^${field}:(.*)$`, 'm').exec(await node.command<string>('INFO', 'everything'))?.[1];
}

export async function withRole(nodes: RedisServer[], role: 'primary' | 'replica'): Promise<RedisServer[]> {
  const primary = await Promise.all(nodes.map(isPrimary));
  return nodes.filter((_, index) => primary[index] === (role === 'primary'));
}

export const onAll = (nodes: RedisServer[], name: string, ...args: (string | number)[]) =>
  Promise.all(nodes.map((node) => node.command(name, ...args)));

export async function replicasInStep(nodes: RedisServer[]): Promise<void> {
  await Promise.all((await withRole(nodes, 'replica')).map(untilReplicating));
}

/** Stops a replica from following, lets its primary take more writes, and kills that. */
export async function crashAheadOf(primary: RedisServer, replica: RedisServer, scene: Scene): Promise<void> {
  await replica.command('CONFIG', 'SET', 'masteruser', 'nobody', 'masterauth', 'wrong');
  await primary.command('CLIENT', 'KILL', 'TYPE', 'replica');
  await sleep(scene.random.int(200, 700));
  await until('the replica to lag', async () => {
    const behind = Number(await infoOf(replica, 'master_repl_offset'));
    return behind < Number(await infoOf(primary, 'master_repl_offset'));
  });
  await scene.atEdge('loss', primary.kill);
  await replica.command('CONFIG', 'SET', 'masteruser', '', 'masterauth', '');
}

/** The faults of a Redis or Valkey server in any topology. */
export function redisFaults({ all, serving }: Nodes): Faults {
  const somePrimary = async ({ random }: Scene) => random.pick(await withRole(all, 'primary'));
  return {
    async restart(scene) {
      const node = await somePrimary(scene);
      await node.command('SAVE');
      await sleep(scene.random.int(200, 700));
      await scene.atEdge('loss', node.kill);
      await sleep(scene.random.pick([0, 500, 1500]));
      await node.restart();
      await serving(all);
      return () => replicasInStep(all);
    },

    async 'script-flush'() {
      for (let round = 0; round < 10; round++) {
        await onAll(all, 'SCRIPT', 'FLUSH');
        await sleep(30);
      }
    },

    async evict(scene) {
      const node = await somePrimary(scene);
      const evicted = async () => Number(await infoOf(node, 'evicted_keys'));
      const enough = (await evicted()) + 300;
      const policy = scene.random.pick(['allkeys-random', 'volatile-ttl', 'allkeys-lru']);
      await scene.atEdge('loss', async () => {
        await until('evictions', async () => {
          const used = Number(await infoOf(node, 'used_memory'));
          const limit = used - Number(await infoOf(node, 'mem_not_counted_for_evict')) - 40_000;
          await node.command('CONFIG', 'SET', 'maxmemory-policy', policy, 'maxmemory', limit);
          await sleep(80);
          return (await evicted()) >= enough;
        });
        await node.command('CONFIG', 'SET', 'maxmemory', 0, 'maxmemory-policy', 'noeviction');
      });
    },

    async full(scene) {
      const node = await somePrimary(scene);
      await node.command('CONFIG', 'SET', 'maxmemory', 1);
      await sleep(scene.random.pick([500, 1500]));
      await node.command('CONFIG', 'SET', 'maxmemory', 0);
    },

    async acl({ random }) {
      await onAll(all, 'ACL', 'SETUSER', LOGIN.username, ...random.pick(RESTRICTIONS));
      await sleep(random.pick([500, 1500]));
      await onAll(all, 'ACL', 'SETUSER', LOGIN.username, ...ACL);
    },
  };
}
