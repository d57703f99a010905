import { createHash } from 'node:crypto';
import type { ScanPage } from '../../store/contract.ts';
import type { Driver } from './driver.ts';
import { ON_REPLICA, Script } from './script.ts';
import { shardsIn, slotOf } from './slots.ts';

const KEYS_PER_PAGE = '1000';
/** A proxy with several shards refuses a script that declares this many names. */
const SCATTERED_NAMES = 32;
/** Starts the cursor of a scan by script, which a proxy's own SCAN could not continue. */
const BY_SCRIPT = 's';

/** The clients whose scans try a script first. */
const preferScript = new WeakSet<Driver>();

/** Its key only steers it to a primary. With ARGV[4], it also gives that node's view of the cluster. */
const SCAN = new Script(`
local nodes = ARGV[4] and redis.call('CLUSTER', 'NODES')
if nodes and string.find(nodes, 'myself,slave', 1, true) then return redis.error_reply('${ON_REPLICA}') end
local page = redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', ARGV[3])
page[3] = nodes
return page`);

type Page = [cursor: string, keys: string[], nodes?: string];

/** One page of the names that start with `prefix`, without the client's `keyPrefix`. */
export async function scan(driver: Driver, prefix: string, cursor: string | undefined): Promise<ScanPage> {
  const pattern = `${(driver.keyPrefix + prefix).replace(/[\\*?[\]]/g, '\\$&')}*`;
  const [next, keys] = await (driver.isCluster
    ? scanCluster(driver, prefix, pattern, cursor)
    : scanNode(driver, prefix, pattern, cursor));
  const names = keys.map((key) => key.slice(driver.keyPrefix.length));
  return { names, cursor: next === '0' ? undefined : next };
}

/** Some proxies spread only a plain SCAN over their shards, and twemproxy hangs up on one. So each way backs the other. */
async function scanNode(
  driver: Driver,
  prefix: string,
  pattern: string,
  cursor: string | undefined,
): Promise<Page> {
  const { sendToPrimary } = driver;
  const plainly = (position: string): Promise<Page> =>
    sendToPrimary?.('SCAN', [position, 'MATCH', pattern, 'COUNT', KEYS_PER_PAGE]) as Promise<Page>;
  const byScript = async (position: string): Promise<Page> => {
    const names = Array.from({ length: sendToPrimary ? SCATTERED_NAMES : 1 }, (_, n) => prefix + n);
    const [next, keys] = await SCAN.run<Page>(driver, names, [position, pattern, KEYS_PER_PAGE]);
    return [next === '0' ? next : BY_SCRIPT + next, keys];
  };
  if (cursor !== undefined) return cursor.startsWith(BY_SCRIPT) ? byScript(cursor.slice(1)) : plainly(cursor);
  if (!sendToPrimary) return byScript('0');
  const [first, second] = preferScript.has(driver) ? [byScript, plainly] : [plainly, byScript];
  try {
    return await first('0');
  } catch (error) {
    if (second === byScript) preferScript.add(driver);
    else preferScript.delete(driver);
    return second('0').catch(() => Promise.reject(error));
  }
}

/**
 * Goes round the shards, starting with the one that owns the name `prefix`. The cursor holds the node's
 * own cursor, the ending of a name that leads to the node, a digest of the layout, and whether the scan
 * has started over.
 */
async function scanCluster(driver: Driver, prefix: string, pattern: string, cursor = '0::'): Promise<Page> {
  const [position = '', ending = '', layout, again = ''] = cursor.split(':');
  const args = [position, pattern, KEYS_PER_PAGE, 'nodes'];
  const [next, keys, nodes = ''] = await SCAN.run<Page>(driver, [prefix + ending], args);
  const shards = shardsIn(nodes);
  const digest = createHash('sha1').update(JSON.stringify(shards)).digest('base64url');
  // A key could move from a node that is still to be scanned to one that has been. A new layout starts the scan
  // over, but only once: nodes that disagree would do so for ever.
  const hasChanged = Boolean(layout) && layout !== digest;
  if (/\[\d+-[<>]-/.test(nodes) || (hasChanged && again)) {
    throw new Error('slots are moving between nodes, so a scan could miss keys. Try again after resharding.');
  }
  if (hasChanged) return ['0:::again', []];
  if (next !== '0') return [`${next}:${ending}:${digest}:${again}`, keys];

  const shardOf = (end: string): number => {
    const slot = slotOf(driver.keyPrefix + prefix + end);
    return shards.findIndex((ranges) => ranges.some(([first, last]) => first <= slot && slot <= last));
  };
  const following = (shardOf(ending) + 1) % shards.length;
  const hasHashTag = /^[^{]*\{[^}]+\}/.test(driver.keyPrefix);
  if (hasHashTag || following === shardOf('')) return ['0', keys];
  // Every slot is reached by some number below a million.
  let attempt = 0;
  while (shardOf(String(attempt)) !== following) attempt++;
  return [`0:${attempt}:${digest}:${again}`, keys];
}
