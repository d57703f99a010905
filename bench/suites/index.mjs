import { clients } from './clients.mjs';
import { redis } from './redis.mjs';

export const suites = [redis, clients];
