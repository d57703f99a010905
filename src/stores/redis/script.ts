import { createHash } from 'node:crypto';
import { randomToken } from '../../common/token.ts';
import { messageOf } from '../../errors.ts';
import type { Driver } from './driver.ts';
import { ANY_INCARNATION, INCARNATION_LENGTH, UNKNOWN_INCARNATION } from './envelope.ts';

export const WITHOUT_PROTECTION = 'redisStore(client, { restartProtection: false })';
export const INFO_DENIED: string =
  'the server does not let scripts call INFO, so a restart or failover could bring back invalidated ' +
  `values unnoticed. Allow it (ACL rule +info), or give that protection up with ${WITHOUT_PROTECTION}.`;

const WRONG_REPLY = "the client gave another command's reply. Use a client that does not also subscribe.";

export const ON_REPLICA =
  'READONLY This node is a replica, whose data may be stale. Connect the client to the primary.';

/** Takes the place of READONLY on a cluster, where GLIDE would keep sending the script to the same node. */
const DEMOTED = 'DEMOTED';
/** Ends the id of a request to a cluster. */
const CLUSTER_MARK = '*';

/** A script that was to reach several slots has stopped, perhaps half way. Each slot must be asked instead. */
export class SlotsRefused extends Error {}

/**
 * Without declared keys, the last arguments are the keys and their number, and a failure gives no reply.
 * A body raises its errors as text, and they are returned: Redis 6 garbles one that leaves the script.
 */
const framed = (body: string): string => `local requestId = table.remove(ARGV)
local KEYS, acrossSlots = KEYS, #KEYS == 0
local function script()${body}
end
if acrossSlots then KEYS = { unpack(ARGV, #ARGV - ARGV[#ARGV], #ARGV - 1) } end
local succeeded, reply = pcall(script)
if not succeeded then reply = { err = reply } end
if not reply or (acrossSlots and reply.err) then reply = {} end
if reply.err and string.sub(requestId, -1) == '${CLUSTER_MARK}' and string.find(reply.err, 'READONLY', 1, true) then
  reply.err = '${DEMOTED} This node is a replica, and the client has not found its primary.'
end
reply[#reply + 1] = requestId
return reply`;

/**
 * A Lua script that replies with an array or nothing. None has a shebang line: that needs Redis 7, and makes
 * a full server refuse the script whole or let it write without limit.
 */
export class Script {
  readonly #source: string;
  readonly #sha: string;

  constructor(body: string) {
    this.#source = framed(body);
    this.#sha = createHash('sha1').update(this.#source).digest('hex');
  }

  /** May add to `args`. */
  run<Reply>(driver: Driver, keys: readonly string[], args: string[]): Promise<Reply> {
    const { seekPrimary } = driver;
    if (!seekPrimary) return this.#evaluate(driver, keys, args) as Promise<Reply>;
    const evaluate = (): Promise<Reply> => this.#evaluate(driver, keys, [...args]) as Promise<Reply>;
    return evaluate().catch((error) => {
      // A client that reads from replicas is not redirected for a script, so it never hears of a failover.
      if (!messageOf(error).includes(DEMOTED)) throw error;
      return seekPrimary(keys[0] as string).then(evaluate, evaluate);
    });
  }

  /**
   * As `run`, for keys of several slots on the node that owns the first. A cluster takes those only undeclared,
   * and checks at each command that the key is the node's own. With no key declared, no client follows an ASK
   * with it, after which a slot that has not arrived yet would pass for empty. Rejects with `SlotsRefused`.
   */
  async runAcrossSlots<Reply>(driver: Driver, names: readonly string[], args: string[]): Promise<Reply> {
    const keys = names.map((name) => driver.keyPrefix + name);
    const reply = await this.#evaluate(driver, [], args.concat(keys, String(keys.length)), keys[0]);
    if (reply.length === 0) throw new SlotsRefused();
    return reply as Reply;
  }

  #evaluate(driver: Driver, keys: readonly string[], args: string[], steer?: string): Promise<unknown[]> {
    const requestId = driver.isCluster ? randomToken() + CLUSTER_MARK : randomToken();
    args.push(requestId);
    // A GLIDE client that subscribes while it sends commands can give them each other's replies.
    const accept = (reply: unknown): unknown[] => {
      if (Array.isArray(reply) && reply.pop() === requestId) return reply;
      throw new Error(WRONG_REPLY);
    };
    return driver.evaluate('evalsha', this.#sha, keys, args, steer).then(accept, (error) => {
      // GLIDE spells it NoScriptError. The script has not run, and EVAL loads it on the node that lacks it.
      if (!/NOSCRIPT/i.test(messageOf(error))) throw error;
      return driver.evaluate('eval', this.#source, keys, args, steer).then(accept);
    });
  }
}

const ASK_INCARNATION = `
local incarnation = '${UNKNOWN_INCARNATION}'
local info = redis.pcall('INFO', 'replication')
if type(info) == 'string' then
  local _, at = string.find(info, 'master_replid:', 1, true)
  if at then
    if not string.find(info, 'role:master', 1, true) then return redis.error_reply('${ON_REPLICA}') end
    incarnation = string.sub(info, at + 1, at + ${INCARNATION_LENGTH})
  end
end`;

/**
 * A script that runs only on a primary. Its body has `incarnation`, the flags `unknown` and `trusting`,
 * and `micros`: the time as text, since Lua drops digits when it prints so large a number.
 */
export function primaryScript(body: string, restartProtection: boolean): Script {
  return new Script(`${restartProtection ? ASK_INCARNATION : `\nlocal incarnation = '${ANY_INCARNATION}'`}
local unknown, trusting = incarnation == '${UNKNOWN_INCARNATION}', incarnation == '${ANY_INCARNATION}'
local time = redis.call('TIME')
local micros = time[1] .. string.sub('00000' .. time[2], -6)
local function body()${body}end
local reply = body()
if unknown or trusting then
  -- Without INFO, a write command that changes nothing finds a replica out. It comes last, because
  -- a full server lets a script that has written once write on.
  local probe = redis.pcall('SETRANGE', KEYS[1], '0', '')
  if type(probe) == 'table' and string.find(probe.err, 'READONLY', 1, true) then
    return redis.error_reply('${ON_REPLICA}')
  end
end
return reply`);
}
