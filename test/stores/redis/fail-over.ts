import { isPrimary } from '../../support/redis-server.ts';
import { until } from '../../support/until.ts';

/** Swaps the roles of the first shard's two nodes, and gives the one that is now the replica. */
export async function failOver({ primaries, replicas, nodes }) {
  const pair = [primaries[0], replicas[0]];
  const [from, to] = (await isPrimary(pair[0])) ? pair : pair.toReversed();
  // An election would have to wait out the one before it.
  await to.command('CLUSTER', 'FAILOVER', 'TAKEOVER');
  const owns = new RegExp(`^${await to.command('CLUSTER', 'MYID')} .* 0-5460$`, 'm');
  for (const node of nodes)
    await until('the news to spread', async () => owns.test(await node.command('CLUSTER', 'NODES')));
  await until('the new replica to follow', async () =>
    /master_link_status:up/.test(await from.command('INFO', 'replication')),
  );
  return from;
}
