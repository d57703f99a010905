import { createHash } from 'node:crypto';
import { randomToken } from '../../common/token.ts';
import { messageOf } from '../../errors.ts';
import type { Driver } from './driver.ts';
import { ANY_INCARNATION, INCARNATION_LENGTH, UNKNOWN_INCARNATION } from './envelope.ts';

export const INFO_DENIED: string =
  'the server does not let scripts call INFO, so a restart or failover could bring back invalidated ' +
  'values unnoticed. Allow it (ACL rule +info), or give that protection up with ' +
  'redisStore(client, { restartProtection: false }).';

const WRONG_REPLY = "the client gave another command's reply. Use a client that does not also subscribe.";

const ON_REPLICA =
  'READONLY This node is a replica, whose data may be stale. Connect the client to the primary.';

/**
 * A Lua script that replies with an array or nothing. None has a shebang line: that needs Redis 7, and makes
 * a full server refuse the script whole or let it write without limit.
 */
export class Script {
  readonly #source: string;
  readonly #sha: string;

  constructor(body: string) {
    this.#source = `local requestId = table.remove(ARGV)
local function script()\n${body}\nend
local reply = script() or {}
reply[#reply + 1] = requestId
return reply`;
    this.#sha = createHash('sha1').update(this.#source).digest('hex');
  }

  /** Adds one argument to `args`. */
  run<Reply>(driver: Driver, keys: readonly string[], args: string[]): Promise<Reply> {
    const requestId = randomToken();
    args.push(requestId);
    // A GLIDE client that subscribes while it sends commands can give them each other's replies.
    const accept = (reply: unknown): Reply => {
      if (Array.isArray(reply) && reply.pop() === requestId) return reply as Reply;
      throw new Error(WRONG_REPLY);
    };
    return driver.evaluate('evalsha', this.#sha, keys, args).then(accept, (error) => {
      // GLIDE spells it NoScriptError. The script has not run, and EVAL loads it on the node that lacks it.
      if (!/NOSCRIPT/i.test(messageOf(error))) throw error;
      return driver.evaluate('eval', this.#source, keys, args).then(accept);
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
  return new Script(`${restartProtection ? ASK_INCARNATION : `local incarnation = '${ANY_INCARNATION}'`}
local unknown, trusting = incarnation == '${UNKNOWN_INCARNATION}', incarnation == '${ANY_INCARNATION}'
local time = redis.call('TIME')
local micros = time[1] .. string.sub('00000' .. time[2], -6)
local function body()${body}end
local reply = body()
if unknown or trusting then
  -- Without INFO, a write command that changes nothing finds a replica out. It comes last, because
  -- a full server lets a script that has written once write on.
  local probe = redis.pcall('GETEX', KEYS[1])
  if type(probe) == 'table' and string.find(probe.err, 'READONLY', 1, true) then
    return redis.error_reply('${ON_REPLICA}')
  end
end
return reply`);
}
