import { INFO_DENIED } from './script.ts';

const LIST_TTL_MS = 3_600_000;

const PUBLISH_TO = `
local function publish(channel, message)
  local reply = redis.pcall('PUBLISH', channel, message)
  if type(reply) == 'table' then
    error('NOPERM PUBLISH on the channel ' .. channel .. ' was refused. Allow it with the ACL ' ..
      'rules +publish and &<prefix>*. The server said: ' .. reply.err, 0)
  end
end`;

/*
 * A member list is a hash, with times in microseconds:
 *
 *   list       1 <epoch> <incarnation> <time of creation>
 *   sequence   how many announcements have been made
 *   @<member>  when its lease ends
 *
 * A full server accepts a script's writes after one that needs no memory, here DEL, HDEL or PEXPIRE. Lists
 * use that, since they are small and few, and invalidations depend on them.
 */
const LIST = `
local list, now = KEYS[1], tonumber(micros)
local fields = redis.pcall('HMGET', list, 'list', 'sequence')
if fields.err and not string.find(fields.err, 'WRONGTYPE', 1, true) then error(fields.err, 0) end
local epoch, writer, createdAt = string.match(fields[1] or '', '^1 (%S+) (%S+) (%d+)$')
local sequence = string.match(fields[2] or '', '^%d+$')
local missing = not (epoch and sequence and (writer == incarnation or trusting or unknown))

local function create(token)
  -- The time keeps the epoch new even if this request is carried out twice.
  epoch, createdAt, sequence = token .. micros, micros, '0'
  redis.call('DEL', list)
  redis.call('HSET', list, 'list', '1 ' .. epoch .. ' ' .. incarnation .. ' ' .. micros, 'sequence', '0')
  redis.call('PEXPIRE', list, '${LIST_TTL_MS}')
end

-- Removes the members whose leases have ended, and adds each other one and its time left to the reply.
local function listMembers(reply)
  local all = redis.call('HGETALL', list)
  for i = 1, #all, 2 do
    if string.sub(all[i], 1, 1) == '@' then
      local left = (tonumber(all[i + 1]) or 0) - now
      if left > 0 then
        reply[#reply + 1] = string.sub(all[i], 2)
        reply[#reply + 1] = left
      else redis.call('HDEL', list, all[i]) end
    end
  end
  return reply
end`;

/** ARGV: a token, the member, its lease in microseconds. Replies with the epoch and the sequence. */
export const RENEW: string = `${LIST}
if unknown then return redis.error_reply([[NOPERM ${INFO_DENIED}]]) end
if missing then create(ARGV[1]) else redis.call('PEXPIRE', list, '${LIST_TTL_MS}') end
local joined = redis.call('HSET', list, '@' .. ARGV[2], string.format('%.0f', now + ARGV[3])) == 1
if joined then listMembers({}) end
return { epoch, sequence }
`;

/**
 * ARGV: a token if a missing list is to be created, else ''; the channel; the message.
 * Replies with nothing, or with the epoch, the sequence, the list's age, then each member and its time left.
 */
export const ANNOUNCE: string = `${LIST}${PUBLISH_TO}
if missing and ARGV[1] == '' then return {} end
if missing then create(ARGV[1]) end
sequence = string.format('%.0f', sequence + 1)
publish(ARGV[2], epoch .. ' ' .. sequence .. ' ' .. ARGV[3])
-- Deleting no field only opens a full server to the next write.
if ARGV[1] ~= '' then redis.call('PEXPIRE', list, '${LIST_TTL_MS}') else redis.call('HDEL', list, '') end
redis.call('HSET', list, 'sequence', sequence)
-- A list that may be inherited may lack members, as a new one may.
return listMembers({ epoch, sequence, unknown and 0 or math.max(0, now - createdAt) })
`;

/** ARGV: the member. */
export const LEAVE: string = `
if redis.call('TYPE', KEYS[1]).ok == 'hash' then redis.call('HDEL', KEYS[1], '@' .. ARGV[1]) end`;

/** ARGV: the channel, the message. The key keeps a channel's messages on one node, and so in order. */
export const PUBLISH: string = `${PUBLISH_TO}
publish(ARGV[1], ARGV[2])`;
