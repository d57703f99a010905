import { createHash } from 'node:crypto';
import type { ScanPage } from '../../store/contract.ts';
import type { Driver } from './driver.ts';
import type { ProxyCheck } from './proxy-check.ts';
import { ON_REPLICA, Script } from './script.ts';
import { shardsIn, slotOf } from './slots.ts';

const KEYS_PER_PAGE = '1000';
/** Starts the cursor of a scan by script, which a proxy's own SCAN could not continue. */
const BY_SCRIPT = 's';

/** Its key only steers it to a primary. With ARGV[4], it also gives that node's view of the cluster. */
const SCAN = new Script(`
local nodes = ARGV[4] and redis.call('CLUSTER', 'NODES')
if nodes and string.find(nodes, 'myself,slave', 1, true) then return redis.error_reply('${ON_REPLICA}') end
local page = redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', ARGV[3])
page[3] = nodes
return page`);

type Page = [cursor: string, keys: string[], nodes?: string];

/** Lists a store's names, page by page. */
export class Scanner {
  readonly #driver: Driver;
  readonly #proxyCheck: ProxyCheck;
  #hasFailedPlainly = false;

  constructor(driver: Driver, proxyCheck: ProxyCheck) {
    this.#driver = driver;
    this.#proxyCheck = proxyCheck;
  }

  /** One page of the names that start with `prefix`, without the client's `keyPrefix`. */
  async scan(prefix: string, cursor: string | undefined): Promise<ScanPage> {
    const { keyPrefix, isCluster } = this.#driver;
    const pattern = `${(keyPrefix + prefix).replace(/[\\*?[\]]/g, '\\$&')}*`;
    const [next, keys] = await (isCluster
      ? scanCluster(this.#driver, prefix, pattern, cursor)
      : this.#scanNode(prefix, pattern, cursor));
    return { names: keys.map((key) => key.slice(keyPrefix.length)), cursor: next === '0' ? undefined : next };
  }

  /** Some proxies spread only a plain SCAN over their shards. twemproxy hangs up on one, so there a script stands in. */
  async #scanNode(prefix: string, pattern: string, cursor: string | undefined): Promise<Page> {
    const { sendToPrimary } = this.#driver;
    const byScript = async (position = '0'): Promise<Page> => {
      const [next, keys] = await SCAN.run<Page>(this.#driver, [prefix], [position, pattern, KEYS_PER_PAGE]);
      return [next === '0' ? next : BY_SCRIPT + next, keys];
    };
    if (!sendToPrimary || cursor?.startsWith(BY_SCRIPT)) return byScript(cursor?.slice(BY_SCRIPT.length));
    const plainly = (): Promise<Page> => {
      this.#hasFailedPlainly = false;
      return sendToPrimary('SCAN', [
        cursor ?? '0',
        'MATCH',
        pattern,
        'COUNT',
        KEYS_PER_PAGE,
      ]) as Promise<Page>;
    };
    if (cursor !== undefined) return plainly();
    const page = this.#hasFailedPlainly ? undefined : await plainly().catch(() => undefined);
    if (page) return page;
    this.#hasFailedPlainly = true;
    return (await this.#proxyCheck.reachesAll(prefix)) ? byScript().catch(plainly) : plainly();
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
