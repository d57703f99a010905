import { clients } from './clients.mjs';
import { cluster } from './cluster.mjs';
import { feed } from './feed.mjs';
import { groups } from './groups.mjs';
import { herds } from './herds.mjs';
import { locks } from './locks.mjs';
import { memory } from './memory.mjs';
import { methods } from './methods.mjs';
import { redis } from './redis.mjs';
import { stores } from './stores.mjs';

export const suites = [redis, cluster, clients, herds, groups, memory, locks, stores, feed, methods];
